//! The text form, for `inspect("ir")`, snapshots and cache keys.

use std::fmt::{self, Display, Formatter};

use super::{Access, Block, Caching, Effect, Inst, Lanes, Op, Origin, Program, Scalar, Value, deeper};

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, memory) in self.memories.iter().enumerate() {
            write!(f, "m{index}: ")?;
            match memory.origin {
                Origin::Status => writeln!(f, "status"),
                Origin::Argument { word, ty } => writeln!(f, "{ty} at word {word}"),
                Origin::Parameter => writeln!(f, "{:?} parameter", memory.space),
                Origin::Fixed { bytes } => writeln!(f, "{:?}, {bytes} bytes", memory.space),
                Origin::PerItem { bytes } => writeln!(f, "{:?}, {bytes} bytes an item", memory.space),
            }?;
        }
        Printer { program: self, f, indent: 0 }.block(&self.body)
    }
}

struct Printer<'a, 'f> {
    program: &'a Program,
    f: &'a mut Formatter<'f>,
    indent: usize,
}

impl Printer<'_, '_> {
    fn block(&mut self, block: &Block) -> fmt::Result {
        deeper(|| block.insts.iter().try_for_each(|inst| self.inst(inst)))?;
        if block.yields.is_empty() {
            Ok(())
        } else {
            self.line(&format!("yield {}", self.list(&block.yields)))
        }
    }

    fn nested(&mut self, header: &str, block: &Block) -> fmt::Result {
        self.line(header)?;
        self.indent += 1;
        self.block(block)?;
        self.indent -= 1;
        Ok(())
    }

    fn line(&mut self, text: &str) -> fmt::Result {
        writeln!(self.f, "{:1$}{text}", "", 2 * self.indent.min(40))
    }

    fn inst(&mut self, inst: &Inst) -> fmt::Result {
        let results = inst.results().iter().map(|value| format!("v{}: {}", value.0, self.program.ty(*value)));
        let results = results.collect::<Vec<_>>().join(", ");
        let lead = if results.is_empty() { results } else { results + " = " };
        match inst {
            Inst::Let(value) => {
                let expr = self.program.expr(*value).ok_or(fmt::Error)?;
                self.line(&format!("{lead}{} {}", name(expr.op), self.list(expr.operands())))
            }
            Inst::Do(_, effect) => self.line(&format!("{lead}{}", self.effect(effect))),
            Inst::If(branch) => {
                let rarely = if branch.rare { " rarely" } else { "" };
                self.nested(&format!("{lead}if{rarely} {}:", self.value(branch.cond)), &branch.then)?;
                let empty = branch.otherwise.insts.is_empty() && branch.results.is_empty();
                if empty { Ok(()) } else { self.nested("else:", &branch.otherwise) }
            }
            Inst::Loop(repeat) => {
                let params = repeat.params.iter().zip(&repeat.inits);
                let params: Vec<_> =
                    params.map(|(param, &init)| format!("v{} = {}", param.0, self.value(init))).collect();
                let bound =
                    repeat.max_trips.map(|trips| format!(" at most {trips} times")).unwrap_or_default();
                self.nested(&format!("{lead}loop ({}){bound}:", params.join(", ")), &repeat.head)?;
                self.nested(&format!("while {}:", self.value(repeat.cond)), &repeat.body)
            }
            Inst::Scope(label, block) => self.nested(&format!("scope {}:", label.0), block),
            Inst::Tile(origin, block) => self.nested(&format!("tile at {}:", self.list(origin)), block),
        }
    }

    fn effect(&self, effect: &Effect) -> String {
        match effect {
            Effect::Load(access) => format!("load {}", self.access(access)),
            Effect::Store(access, value) => format!("store {}, {}", self.value(*value), self.access(access)),
            Effect::Atomic { op, access, operands, sync } => {
                let (operands, access) = (self.list(operands), self.access(access));
                format!("atomic {op}({operands}) {} {}, {access}", sync.order, sync.scope)
            }
            Effect::Fence(sync) => format!("fence {} {}", sync.order, sync.scope),
            Effect::Barrier { party, scope, site } => format!("barrier {party}, {scope}, site {}", site.0),
            Effect::Exchange { value, from, guard, party, site } => {
                format!("exchange {party}, {}, site {}", self.list(&[*value, *from, *guard]), site.0)
            }
            Effect::Check { ok, site, values } => {
                format!("check {}, site {}({})", self.value(*ok), site.0, self.list(values))
            }
            Effect::Print { site, values } => format!("print site {}({})", site.0, self.list(values)),
            Effect::Get(var) => format!("get var{}", var.0),
            Effect::Set(var, value) => format!("set var{}, {}", var.0, self.value(*value)),
            Effect::Exit(label) => format!("exit {}", label.0),
            Effect::Edge(edge) => format!("edge {edge}"),
            Effect::Burn(work) => format!("burn {work}"),
            Effect::Halt => "halt".into(),
            Effect::Host(call) => format!("host {call}"),
        }
    }

    fn access(&self, access: &Access) -> String {
        let offsets = match access.lanes {
            Lanes::Adjacent => String::new(),
            Lanes::Spaced(stride) => format!("::{stride}"),
            Lanes::Strided(stride) => format!("::{}", self.value(stride)),
            Lanes::Scattered(offsets) => format!(" + {}", self.value(offsets)),
        };
        let always = self.program.truth(access.guard) == Some(true);
        let guard = if always { String::new() } else { format!(" if {}", self.value(access.guard)) };
        let caching =
            if access.caching == Caching::Normal { String::new() } else { format!(", {:?}", access.caching) };
        format!("m{}[{}{offsets}]{guard}{caching}", access.mem.0, self.value(access.index))
    }

    fn list(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.value(value)).collect::<Vec<_>>().join(", ")
    }

    fn value(&self, value: Value) -> String {
        let Some(expr) = self.program.expr(value).filter(|expr| expr.op.arity() == 0) else {
            return format!("v{}", value.0);
        };
        let ty = self.program.ty(value);
        let text = match expr.op {
            Op::Const(bits) if ty.scalar == Scalar::Bool => (bits != 0).to_string(),
            Op::Const(bits) if !ty.scalar.is_float() => ty.scalar.signed(bits).to_string(),
            Op::Const(bits) if ty.scalar.float(bits).is_nan() => format!("nan({bits:#x})"),
            Op::Const(bits) => format!("{:?}", ty.scalar.float(bits)),
            op => name(op),
        };
        if ty == Scalar::I64.into() || ty == Scalar::Bool.into() { text } else { format!("{text}:{ty}") }
    }
}

fn name(op: Op) -> String {
    if let Op::Math(function) = op { function.name().into() } else { format!("{op:?}").to_lowercase() }
}

//! Converts a function's `ast` to [`jit_core::syntax`].

use std::collections::BTreeSet;
use std::sync::Arc;

use jit_core::syntax::{
    BinaryOp, CompareOp, Definition, Expr, ExprKind, FormatPart, LogicalOp, Name, Parameter, ParameterKind,
    Source, Span, Stmt, StmtKind, UnaryOp,
};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString};

use super::names::Names;
use super::{constant, with_stack};
use crate::errors::{TypingError, class_name};
use crate::once::intern;

/// How deep statements and expressions may nest. Each `elif`, and each term of a sum, is one level.
const MAX_NESTING: usize = 1000;

/// Parses a `syclone._source.Source`.
pub fn parse(source: &Bound<'_, PyAny>) -> PyResult<(Definition, Names)> {
    let node = Node(source.call_method0("parse")?);
    let whole = node.span()?;
    let lines = source.getattr("lines")?;
    let line =
        |number: u32| Ok(text(&lines.get_item(number - 1)?)?.trim_end_matches(['\r', '\n']).to_owned());
    let source = Arc::new(Source {
        name: text(&source.getattr("name")?)?.into(),
        file: text(&source.getattr("file")?)?,
        first_line: whole.line,
        lines: (whole.line..=whole.end_line).map(line).collect::<PyResult<_>>()?,
    });
    let mut converter = Converter {
        source: &source,
        names: Names::default(),
        outer: BTreeSet::new(),
        assigned_outer: None,
        depth: 0,
    };
    let parameters = converter.parameters(&node.child("args")?)?;
    let body = if node.kind() == "Lambda" {
        let value = converter.expr(&node.child("body")?)?;
        vec![Stmt { span: value.span, kind: StmtKind::Return(Some(value)) }]
    } else {
        converter.block(&node, "body")?
    };
    let names = converter.names.finish();
    let end_column = match whole.end_line == whole.line {
        true => whole.end_column,
        false => source.lines[0].trim_end().len() as u32,
    };
    let span = Span { end_line: whole.line, end_column, ..whole };
    Ok((Definition { source, span, parameters, body }, names))
}

struct Converter<'a> {
    source: &'a Source,
    names: Names,
    /// The names in `global` and `nonlocal` statements.
    outer: BTreeSet<Name>,
    /// One of those, if the statement being converted assigns to it.
    assigned_outer: Option<Name>,
    depth: usize,
}

impl Converter<'_> {
    fn parameters(&mut self, node: &Node<'_>) -> PyResult<Vec<Parameter>> {
        if let Some(rest) = node.optional("kwarg")? {
            let message = format!("`**{}` is not supported: name each parameter", rest.name("arg")?);
            return Err(self.refuse(&message, rest.span()?));
        }
        let groups = [
            (ParameterKind::PositionalOnly, node.children("posonlyargs")?),
            (ParameterKind::Ordinary, node.children("args")?),
            (ParameterKind::Rest, node.optional("vararg")?.into_iter().collect()),
            (ParameterKind::KeywordOnly, node.children("kwonlyargs")?),
        ];
        let mut parameters = Vec::new();
        for (kind, nodes) in groups {
            for node in nodes {
                let name = node.name("arg")?;
                self.names.assign(&name);
                parameters.push(Parameter { name, kind });
            }
        }
        Ok(parameters)
    }

    fn block(&mut self, node: &Node<'_>, field: &str) -> PyResult<Vec<Stmt>> {
        // An assignment in the header of a compound statement belongs to that statement.
        let header = self.assigned_outer.take();
        let block = node.children(field)?.iter().map(|node| self.stmt(node)).collect();
        self.assigned_outer = header;
        block
    }

    fn stmt(&mut self, node: &Node<'_>) -> PyResult<Stmt> {
        let span = node.span()?;
        let kind = self.nested(span, |this| this.stmt_kind(node))?;
        let kind = match self.assigned_outer.take() {
            Some(name) => StmtKind::Unsupported(format!("an assignment to the outer variable `{name}`")),
            None => kind,
        };
        Ok(Stmt { span, kind })
    }

    fn stmt_kind(&mut self, node: &Node<'_>) -> PyResult<StmtKind> {
        let unsupported = |what: &str| StmtKind::Unsupported(what.to_owned());
        Ok(match node.kind().as_str() {
            "Assign" => StmtKind::Assign {
                targets: node.children("targets")?.iter().map(|n| self.target(n)).collect::<PyResult<_>>()?,
                value: self.field(node, "value")?,
            },
            "AnnAssign" => match self.optional(node, "value")? {
                Some(value) => {
                    StmtKind::Assign { targets: vec![self.target(&node.child("target")?)?], value }
                }
                None => StmtKind::Pass,
            },
            "AugAssign" => match binary_op(&node.child("op")?) {
                Some(op) => StmtKind::AugAssign {
                    target: self.target(&node.child("target")?)?,
                    op,
                    value: self.field(node, "value")?,
                },
                None => unsupported("the `@=` operator"),
            },
            // A docstring, or `...`.
            "Expr" if node.child("value")?.kind() == "Constant" => StmtKind::Pass,
            "Expr" => StmtKind::Expr(self.field(node, "value")?),
            "If" => StmtKind::If {
                test: self.field(node, "test")?,
                body: self.block(node, "body")?,
                orelse: self.block(node, "orelse")?,
            },
            "While" => StmtKind::While {
                test: self.field(node, "test")?,
                body: self.block(node, "body")?,
                orelse: self.block(node, "orelse")?,
            },
            "For" => StmtKind::For {
                target: self.target(&node.child("target")?)?,
                iter: self.field(node, "iter")?,
                body: self.block(node, "body")?,
                orelse: self.block(node, "orelse")?,
            },
            "Break" => StmtKind::Break,
            "Continue" => StmtKind::Continue,
            "Pass" => StmtKind::Pass,
            "Return" => StmtKind::Return(self.optional(node, "value")?),
            "Assert" => {
                StmtKind::Assert { test: self.field(node, "test")?, message: self.optional(node, "msg")? }
            }
            "Raise" if node.optional("cause")?.is_some() => unsupported("`raise ... from`"),
            "Raise" => {
                self.optional(node, "exc")?.map_or_else(|| unsupported("a bare `raise`"), StmtKind::Raise)
            }
            "Global" | "Nonlocal" => {
                self.outer
                    .extend(node.0.getattr("names")?.extract::<Vec<String>>()?.into_iter().map(Name::from));
                StmtKind::Pass
            }
            "Try" | "TryStar" => unsupported("a `try` statement"),
            "With" => unsupported("a `with` statement"),
            "Match" => unsupported("a `match` statement"),
            "Delete" => unsupported("a `del` statement"),
            "Import" | "ImportFrom" => unsupported("an `import` statement"),
            "FunctionDef" | "AsyncFunctionDef" => unsupported("a nested function"),
            "ClassDef" => unsupported("a class definition"),
            other => StmtKind::Unsupported(format!("a `{other}` statement")),
        })
    }

    fn target(&mut self, node: &Node<'_>) -> PyResult<Expr> {
        let span = node.span()?;
        let kind = self.nested(span, |this| {
            Ok(match node.kind().as_str() {
                "Name" => ExprKind::Name(this.assigned(node)?),
                "Tuple" | "List" => ExprKind::Tuple(
                    node.children("elts")?.iter().map(|n| this.target(n)).collect::<PyResult<_>>()?,
                ),
                "Starred" => ExprKind::Starred(Box::new(this.target(&node.child("value")?)?)),
                _ => this.expr(node)?.kind,
            })
        })?;
        Ok(Expr { span, kind })
    }

    fn assigned(&mut self, node: &Node<'_>) -> PyResult<Name> {
        let name = node.name("id")?;
        if self.outer.contains(&name) {
            self.assigned_outer = Some(name.clone());
        } else {
            self.names.assign(&name);
        }
        Ok(name)
    }

    fn expr(&mut self, node: &Node<'_>) -> PyResult<Expr> {
        let expr = self.link(node)?;
        self.names.read(&expr);
        Ok(expr)
    }

    /// Converts a link of a chain such as `a.b.c`. Only the whole chain counts as read.
    fn link(&mut self, node: &Node<'_>) -> PyResult<Expr> {
        let span = node.span()?;
        Ok(Expr { span, kind: self.nested(span, |this| this.expr_kind(node))? })
    }

    fn expr_kind(&mut self, node: &Node<'_>) -> PyResult<ExprKind> {
        let unsupported = |what: &str| ExprKind::Unsupported(what.to_owned());
        Ok(match node.kind().as_str() {
            "Constant" => {
                let value = node.0.getattr("value")?;
                match constant::plain(&value)? {
                    Some(constant) => ExprKind::Constant(constant),
                    None => ExprKind::Unsupported(format!("a {} literal", class_name(&value))),
                }
            }
            "Name" => ExprKind::Name(node.name("id")?),
            "Attribute" => ExprKind::Attribute {
                value: Box::new(self.link(&node.child("value")?)?),
                name: node.name("attr")?,
            },
            "Subscript" => {
                ExprKind::Subscript { value: self.boxed(node, "value")?, index: self.boxed(node, "slice")? }
            }
            "Slice" => ExprKind::Slice {
                start: self.optional(node, "lower")?.map(Box::new),
                stop: self.optional(node, "upper")?.map(Box::new),
                step: self.optional(node, "step")?.map(Box::new),
            },
            "Tuple" => ExprKind::Tuple(self.list(node, "elts")?),
            "Starred" => ExprKind::Starred(self.boxed(node, "value")?),
            "UnaryOp" => {
                ExprKind::Unary { op: unary_op(&node.child("op")?), operand: self.boxed(node, "operand")? }
            }
            "BinOp" => match binary_op(&node.child("op")?) {
                Some(op) => {
                    ExprKind::Binary { op, lhs: self.boxed(node, "left")?, rhs: self.boxed(node, "right")? }
                }
                None => unsupported("the `@` operator"),
            },
            "BoolOp" => ExprKind::Logical {
                op: if node.child("op")?.kind() == "And" { LogicalOp::And } else { LogicalOp::Or },
                operands: self.list(node, "values")?,
            },
            "Compare" => self.compare(node)?,
            "IfExp" => ExprKind::Conditional {
                test: self.boxed(node, "test")?,
                then: self.boxed(node, "body")?,
                otherwise: self.boxed(node, "orelse")?,
            },
            "NamedExpr" => ExprKind::Named {
                name: self.assigned(&node.child("target")?)?,
                value: self.boxed(node, "value")?,
            },
            "Call" => self.call(node)?,
            "JoinedStr" => self.format(node)?,
            "List" => unsupported("a list"),
            "Dict" => unsupported("a dict"),
            "Set" => unsupported("a set"),
            "ListComp" => unsupported("a list comprehension"),
            "DictComp" => unsupported("a dict comprehension"),
            "SetComp" => unsupported("a set comprehension"),
            "GeneratorExp" => unsupported("a generator expression"),
            "Lambda" => unsupported("a `lambda`"),
            "Yield" | "YieldFrom" => unsupported("`yield`"),
            other => ExprKind::Unsupported(format!("a `{other}` expression")),
        })
    }

    fn compare(&mut self, node: &Node<'_>) -> PyResult<ExprKind> {
        let first = self.boxed(node, "left")?;
        let mut rest = Vec::new();
        for (op, operand) in node.children("ops")?.iter().zip(node.children("comparators")?) {
            let op = compare_op(op);
            let operand = if matches!(op, CompareOp::In | CompareOp::NotIn) && operand.kind() == "List" {
                Expr { span: operand.span()?, kind: ExprKind::Tuple(self.list(&operand, "elts")?) }
            } else {
                self.expr(&operand)?
            };
            rest.push((op, operand));
        }
        Ok(ExprKind::Compare { first, rest })
    }

    fn call(&mut self, node: &Node<'_>) -> PyResult<ExprKind> {
        let mut keywords = Vec::new();
        for keyword in node.children("keywords")? {
            if keyword.optional("arg")?.is_none() {
                return Ok(ExprKind::Unsupported("a call with `**`".to_owned()));
            }
            keywords.push((keyword.name("arg")?, self.field(&keyword, "value")?));
        }
        Ok(ExprKind::Call { callee: self.boxed(node, "func")?, args: self.list(node, "args")?, keywords })
    }

    fn format(&mut self, node: &Node<'_>) -> PyResult<ExprKind> {
        let mut parts = Vec::new();
        for part in node.children("values")? {
            if part.kind() == "Constant" {
                parts.push(FormatPart::Text(text(&part.0.getattr("value")?)?));
                continue;
            }
            let mut spec = String::new();
            for piece in
                part.optional("format_spec")?.map_or(Ok(Vec::new()), |spec| spec.children("values"))?
            {
                if piece.kind() != "Constant" {
                    return Ok(ExprKind::Unsupported("a field inside an f-string's format".to_owned()));
                }
                spec += &text(&piece.0.getattr("value")?)?;
            }
            // Without a conversion, this is -1.
            let conversion =
                u8::try_from(part.0.getattr("conversion")?.extract::<i32>()?).ok().map(char::from);
            parts.push(FormatPart::Field { value: self.field(&part, "value")?, conversion, spec });
        }
        Ok(ExprKind::Format(parts))
    }

    fn field(&mut self, node: &Node<'_>, field: &str) -> PyResult<Expr> {
        self.expr(&node.child(field)?)
    }

    fn boxed(&mut self, node: &Node<'_>, field: &str) -> PyResult<Box<Expr>> {
        self.field(node, field).map(Box::new)
    }

    fn optional(&mut self, node: &Node<'_>, field: &str) -> PyResult<Option<Expr>> {
        node.optional(field)?.map(|node| self.expr(&node)).transpose()
    }

    fn list(&mut self, node: &Node<'_>, field: &str) -> PyResult<Vec<Expr>> {
        node.children(field)?.iter().map(|node| self.expr(node)).collect()
    }

    fn nested<T>(&mut self, span: Span, convert: impl FnOnce(&mut Self) -> PyResult<T>) -> PyResult<T> {
        if self.depth == MAX_NESTING {
            let message = format!("code is nested more than {MAX_NESTING} levels deep, which is the limit");
            return Err(self.refuse(&message, span));
        }
        self.depth += 1;
        let result = with_stack(|| convert(self));
        self.depth -= 1;
        result
    }

    /// The line itself is left out: one that breaks a limit may be very long.
    fn refuse(&self, message: &str, span: Span) -> PyErr {
        let Source { name, file, .. } = self.source;
        TypingError::new_err(format!("{message}\n  --> {file}:{}, in `{name}`", span.line))
    }
}

/// A node of Python's `ast`.
struct Node<'py>(Bound<'py, PyAny>);

impl Node<'_> {
    fn kind(&self) -> String {
        class_name(&self.0)
    }

    fn span(&self) -> PyResult<Span> {
        let py = self.0.py();
        let number = |field| self.0.getattr(field)?.extract::<u32>();
        Ok(Span {
            line: number(intern!(py, "lineno"))?,
            column: number(intern!(py, "col_offset"))?,
            end_line: number(intern!(py, "end_lineno"))?,
            end_column: number(intern!(py, "end_col_offset"))?,
        })
    }

    fn child(&self, field: &str) -> PyResult<Self> {
        self.0.getattr(PyString::intern(self.0.py(), field)).map(Self)
    }

    fn optional(&self, field: &str) -> PyResult<Option<Self>> {
        Ok(Some(self.child(field)?).filter(|child| !child.0.is_none()))
    }

    fn children(&self, field: &str) -> PyResult<Vec<Self>> {
        Ok(self.child(field)?.0.cast_into::<PyList>()?.iter().map(Self).collect())
    }

    fn name(&self, field: &str) -> PyResult<Name> {
        text(&self.child(field)?.0).map(Name::from)
    }
}

fn text(value: &Bound<'_, PyAny>) -> PyResult<String> {
    Ok(value.cast::<PyString>()?.to_string_lossy().into_owned())
}

fn unary_op(node: &Node<'_>) -> UnaryOp {
    match node.kind().as_str() {
        "UAdd" => UnaryOp::Plus,
        "USub" => UnaryOp::Minus,
        "Invert" => UnaryOp::Invert,
        "Not" => UnaryOp::Not,
        other => unreachable!("Python has no unary operator {other}"),
    }
}

/// `None` for `@`.
fn binary_op(node: &Node<'_>) -> Option<BinaryOp> {
    Some(match node.kind().as_str() {
        "Add" => BinaryOp::Add,
        "Sub" => BinaryOp::Sub,
        "Mult" => BinaryOp::Mul,
        "Div" => BinaryOp::Div,
        "FloorDiv" => BinaryOp::FloorDiv,
        "Mod" => BinaryOp::Mod,
        "Pow" => BinaryOp::Pow,
        "LShift" => BinaryOp::Shl,
        "RShift" => BinaryOp::Shr,
        "BitAnd" => BinaryOp::And,
        "BitOr" => BinaryOp::Or,
        "BitXor" => BinaryOp::Xor,
        "MatMult" => return None,
        other => unreachable!("Python has no binary operator {other}"),
    })
}

fn compare_op(node: &Node<'_>) -> CompareOp {
    match node.kind().as_str() {
        "Eq" => CompareOp::Eq,
        "NotEq" => CompareOp::Ne,
        "Lt" => CompareOp::Lt,
        "LtE" => CompareOp::Le,
        "Gt" => CompareOp::Gt,
        "GtE" => CompareOp::Ge,
        "Is" => CompareOp::Is,
        "IsNot" => CompareOp::IsNot,
        "In" => CompareOp::In,
        "NotIn" => CompareOp::NotIn,
        other => unreachable!("Python has no comparison {other}"),
    }
}

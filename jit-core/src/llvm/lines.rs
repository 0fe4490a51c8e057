//! Line information, for `debug=True`: each instruction's line, and the calls that were inlined to reach it.

use std::sync::Arc;

use inkwell::debug_info::{
    AsDIScope, DIFlags, DIFlagsConstants, DILocation, DISubprogram, DWARFEmissionKind, DWARFSourceLanguage,
    DebugInfoBuilder, debug_metadata_version,
};
use inkwell::module::FlagBehavior;
use inkwell::values::FunctionValue;
use rustc_hash::FxHashMap;

use super::Emitter;
use crate::ir::{Position, Scalar};
use crate::positions::Positions;
use crate::syntax::Source;

/// The module's line information is complete once this is dropped.
pub(super) struct Lines<'a, 'c> {
    positions: &'a Positions,
    builder: DebugInfoBuilder<'c>,
    functions: FxHashMap<*const Source, DISubprogram<'c>>,
    locations: Vec<Option<DILocation<'c>>>,
}

impl<'a, 'c> Lines<'a, 'c> {
    pub fn new(e: &Emitter<'c>, kernel: FunctionValue<'c>, positions: &'a Positions) -> Self {
        let version = e.constant(Scalar::I32, debug_metadata_version().into());
        e.module.add_basic_value_flag("Debug Info Version", FlagBehavior::Warning, version);
        // In C, a debugger takes a function's name as it stands. Only the full kind names a kernel
        // that inlines nothing.
        let (language, kind, file) =
            (DWARFSourceLanguage::C, DWARFEmissionKind::Full, &plain(&positions.source().file));
        let (builder, _) = e.module.create_debug_info_builder(
            true, language, file, "", "syclone", true, "", 0, "", kind, 0, false, false, "", "",
        );
        let (functions, locations) = (FxHashMap::default(), vec![None; positions.count()]);
        let mut lines = Self { positions, builder, functions, locations };
        kernel.set_subprogram(lines.function(positions.source()));
        lines.move_to(e, Position::default());
        lines
    }

    /// Gives the instructions that are built next this position.
    pub fn move_to(&mut self, e: &Emitter<'c>, at: Position) {
        if self.locations[at.index()].is_none() {
            let trace = self.positions.trace(at);
            self.locations[at.index()] = trace.locations().iter().rev().fold(None, |call, location| {
                let (scope, span) = (self.function(&location.source).as_debug_info_scope(), location.span);
                Some(self.builder.create_debug_location(e.context, span.line, span.column + 1, scope, call))
            });
        }
        self.locations[at.index()]
            .iter()
            .for_each(|&location| e.builder.set_current_debug_location(location));
    }

    fn function(&mut self, source: &Arc<Source>) -> DISubprogram<'c> {
        *self.functions.entry(Arc::as_ptr(source)).or_insert_with(|| {
            let (file, line, flags) =
                (self.builder.create_file(&plain(&source.file), ""), source.first_line, DIFlags::ZERO);
            let (scope, ty) =
                (file.as_debug_info_scope(), self.builder.create_subroutine_type(file, None, &[], flags));
            self.builder.create_function(
                scope,
                &plain(&source.name),
                Some(""),
                file,
                line,
                ty,
                false,
                true,
                line,
                flags,
                true,
            )
        })
    }
}

/// A name as DWARF, PTX and SPIR-V can all hold it: with no NUL or line break, and no longer than a path.
fn plain(name: &str) -> String {
    name[..name.floor_char_boundary(libc::PATH_MAX as usize)].replace(char::is_control, "?")
}

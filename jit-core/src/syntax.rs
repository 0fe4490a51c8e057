//! The part of Python's syntax tree that kernels can use, as plain data.
//!
//! Anything else arrives as an `Unsupported` node, which is an error only if typing reaches it.

use std::sync::Arc;

use strum::Display;

pub type Name = Arc<str>;

/// A stretch of a source file, counted as Python's `ast` counts: lines from 1, columns in UTF-8 bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub line: u32,
    pub column: u32,
    pub end_line: u32,
    pub end_column: u32,
}

/// The text of one function, kept for error messages.
#[derive(Debug)]
pub struct Source {
    /// The function's `__name__`.
    pub name: Name,
    pub file: String,
    /// The number, in `file`, of `lines[0]`.
    pub first_line: u32,
    /// Without line endings.
    pub lines: Vec<String>,
}

impl Source {
    /// The line with this number in the file. It is empty if it is not the function's.
    pub fn line(&self, number: u32) -> &str {
        number
            .checked_sub(self.first_line)
            .and_then(|index| self.lines.get(index as usize))
            .map_or("", |text| text)
    }
}

/// A `def` or a `lambda`, whose body is then one `Return`.
#[derive(Debug)]
pub struct Definition {
    pub source: Arc<Source>,
    /// Where errors about the function as a whole point.
    pub span: Span,
    pub parameters: Vec<Parameter>,
    pub body: Vec<Stmt>,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: Name,
    pub kind: ParameterKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    PositionalOnly,
    Ordinary,
    /// `*args`, which becomes a tuple.
    Rest,
    KeywordOnly,
}

#[derive(Debug)]
pub struct Stmt {
    pub span: Span,
    pub kind: StmtKind,
}

#[derive(Debug)]
pub enum StmtKind {
    /// Plain, chained or annotated assignment. The annotation is dropped.
    Assign {
        targets: Vec<Expr>,
        value: Expr,
    },
    AugAssign {
        target: Expr,
        op: BinaryOp,
        value: Expr,
    },
    Expr(Expr),
    If {
        test: Expr,
        body: Vec<Stmt>,
        orelse: Vec<Stmt>,
    },
    While {
        test: Expr,
        body: Vec<Stmt>,
        orelse: Vec<Stmt>,
    },
    For {
        target: Expr,
        iter: Expr,
        body: Vec<Stmt>,
        orelse: Vec<Stmt>,
    },
    Break,
    Continue,
    Return(Option<Expr>),
    Assert {
        test: Expr,
        message: Option<Expr>,
    },
    Raise(Expr),
    /// `pass`, an annotation without a value, or a `global` of names that are only read.
    Pass,
    /// Holds a noun phrase for the message, such as "a `try` statement".
    Unsupported(String),
}

#[derive(Debug)]
pub struct Expr {
    pub span: Span,
    pub kind: ExprKind,
}

#[derive(Debug)]
pub enum ExprKind {
    Constant(crate::Constant),
    Name(Name),
    Attribute {
        value: Box<Expr>,
        name: Name,
    },
    Subscript {
        value: Box<Expr>,
        index: Box<Expr>,
    },
    Slice {
        start: Option<Box<Expr>>,
        stop: Option<Box<Expr>>,
        step: Option<Box<Expr>>,
    },
    /// A tuple, or a list that is the target of an assignment or the right side of `in`.
    Tuple(Vec<Expr>),
    Starred(Box<Expr>),
    Unary {
        op: UnaryOp,
        operand: Box<Expr>,
    },
    Binary {
        op: BinaryOp,
        lhs: Box<Expr>,
        rhs: Box<Expr>,
    },
    /// `a and b and c`, or the same with `or`.
    Logical {
        op: LogicalOp,
        operands: Vec<Expr>,
    },
    Compare {
        first: Box<Expr>,
        rest: Vec<(CompareOp, Expr)>,
    },
    Conditional {
        test: Box<Expr>,
        then: Box<Expr>,
        otherwise: Box<Expr>,
    },
    /// `name := value`.
    Named {
        name: Name,
        value: Box<Expr>,
    },
    Call {
        callee: Box<Expr>,
        args: Vec<Expr>,
        keywords: Vec<(Name, Expr)>,
    },
    /// An f-string.
    Format(Vec<FormatPart>),
    /// Holds a noun phrase for the message, such as "a list comprehension".
    Unsupported(String),
}

#[derive(Debug)]
pub enum FormatPart {
    Text(String),
    /// `{value!conversion:spec}`. A spec that holds a nested field makes the f-string `Unsupported`.
    Field {
        value: Expr,
        conversion: Option<char>,
        spec: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum UnaryOp {
    #[strum(to_string = "+")]
    Plus,
    #[strum(to_string = "-")]
    Minus,
    #[strum(to_string = "~")]
    Invert,
    #[strum(to_string = "not")]
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum BinaryOp {
    #[strum(to_string = "+")]
    Add,
    #[strum(to_string = "-")]
    Sub,
    #[strum(to_string = "*")]
    Mul,
    #[strum(to_string = "/")]
    Div,
    #[strum(to_string = "//")]
    FloorDiv,
    #[strum(to_string = "%")]
    Mod,
    #[strum(to_string = "**")]
    Pow,
    #[strum(to_string = "<<")]
    Shl,
    #[strum(to_string = ">>")]
    Shr,
    #[strum(to_string = "&")]
    And,
    #[strum(to_string = "|")]
    Or,
    #[strum(to_string = "^")]
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogicalOp {
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum CompareOp {
    #[strum(to_string = "==")]
    Eq,
    #[strum(to_string = "!=")]
    Ne,
    #[strum(to_string = "<")]
    Lt,
    #[strum(to_string = "<=")]
    Le,
    #[strum(to_string = ">")]
    Gt,
    #[strum(to_string = ">=")]
    Ge,
    #[strum(to_string = "is")]
    Is,
    #[strum(to_string = "is not")]
    IsNot,
    #[strum(to_string = "in")]
    In,
    #[strum(to_string = "not in")]
    NotIn,
}

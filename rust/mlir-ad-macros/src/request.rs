//! What stands between the parentheses of an attribute.

use proc_macro2::Span;
use syn::parse::ParseStream;
use syn::{Error, Ident, LitInt, Result, Token};

/// Each lane adds a parameter per shadow, so more is a mistake.
const MAX_WIDTH: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Forward,
    Reverse,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Const,
    Active,
    Duplicated,
    Dual,
}

#[derive(Clone, Copy)]
pub struct Activity {
    pub kind: Kind,
    /// The name ends in `Only`: the caller has no use for the primal.
    pub only: bool,
    pub span: Span,
}

pub struct Request {
    pub is_unsafe: bool,
    pub name: Ident,
    pub mode: Mode,
    pub width: usize,
    pub activities: Vec<Activity>,
}

impl Activity {
    fn parse(input: ParseStream, mode: Mode) -> Result<Self> {
        let choices = match mode {
            Mode::Forward => "forward mode takes `Const`, `Dual` or `DualOnly`",
            Mode::Reverse => {
                "reverse mode takes `Const`, `Active`, `ActiveOnly`, `Duplicated` or `DuplicatedOnly`"
            }
        };
        let name: Ident = input.parse().map_err(|error| {
            Error::new(error.span(), format!("expected an activity; {choices}"))
        })?;
        let text = name.to_string();
        let stem = text.strip_suffix("Only");
        let (only, span) = (stem.is_some(), name.span());
        let kind = match (stem.unwrap_or(&text), mode) {
            ("Const", _) if !only => Kind::Const,
            ("Active", Mode::Reverse) => Kind::Active,
            ("Duplicated", Mode::Reverse) => Kind::Duplicated,
            ("Dual", Mode::Forward) => Kind::Dual,
            ("Active" | "Duplicated" | "Dual", _) => {
                return Err(Error::new(span, format!("`{text}` is for the other mode; {choices}")))
            }
            _ => return Err(Error::new(span, format!("unknown activity `{text}`; {choices}"))),
        };
        Ok(Self { kind, only, span })
    }
}

/// Consumes a comma, unless the list has ended.
fn separator(input: ParseStream) -> Result<()> {
    if !input.is_empty() {
        input.parse::<Token![,]>()?;
    }
    Ok(())
}

fn parse_mode(input: ParseStream) -> Result<Mode> {
    let span = input.span();
    let mode = match input.parse::<Ident>() {
        Ok(name) if name == "Forward" => Mode::Forward,
        Ok(name) if name == "Reverse" => Mode::Reverse,
        _ => return Err(Error::new(span, "expected the mode, `Forward` or `Reverse`")),
    };
    separator(input)?;
    Ok(mode)
}

fn parse_width(input: ParseStream) -> Result<usize> {
    let Some(literal) = input.parse::<Option<LitInt>>()? else {
        return Ok(1);
    };
    separator(input)?;
    match literal.base10_parse() {
        Ok(width @ 1..=MAX_WIDTH) => Ok(width),
        _ => Err(Error::new(literal.span(), format!("the width must be from 1 to {MAX_WIDTH}"))),
    }
}

impl Request {
    /// Without a `mode`, it is read from after the name.
    pub fn parse(input: ParseStream, mode: Option<Mode>) -> Result<Self> {
        let is_unsafe = input.parse::<Option<Token![unsafe]>>()?.is_some();
        let span = input.span();
        let name = input
            .parse()
            .ok()
            .filter(|name: &Ident| {
                let stem = name.to_string().replace("Only", "");
                !["Const", "Active", "Duplicated", "Dual", "Forward", "Reverse"].contains(&&*stem)
            })
            .ok_or_else(|| Error::new(span, "expected the name of the derivative first"))?;
        separator(input)?;
        let mode = mode.map_or_else(|| parse_mode(input), Ok)?;
        let width = parse_width(input)?;
        let mut activities = Vec::new();
        while !input.is_empty() {
            activities.push(Activity::parse(input, mode)?);
            separator(input)?;
        }
        Ok(Self { is_unsafe, name, mode, width, activities })
    }
}

//! Lists, structs and maps in DuckDB's text, parsed by their type.
//!
//! The text is not JSON: `['a,b', NULL, 'it\'s']`, `{'a': 1}`, `{k=1}`.

use std::borrow::Cow;

use arrow::datatypes::DataType;

use super::Value;
use crate::types::column::Column;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// As DuckDB casts to VARCHAR: quotes only where needed, with backslash escapes inside.
    Cast,
    /// As DuckLake inlines into other databases. A struct's fields are SQL, with doubled quotes
    /// and `CAST(... AS ...)`, until a list or a map switches to the other style.
    Sql,
}

pub fn parse<'a>(column: &Column, text: &'a str, style: Style) -> Option<Value<'a>> {
    let mut parser = Parser { rest: text };
    parser.value(column, style, "").filter(|_| parser.rest.trim().is_empty())
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// `ends` are the characters that can follow the value.
    fn value(&mut self, column: &Column, style: Style, ends: &str) -> Option<Value<'a>> {
        self.rest = self.rest.trim_start_matches(' ');
        if let Some(after) = self.rest.strip_prefix("NULL")
            && after.chars().next().is_none_or(|next| ends.contains(next))
        {
            self.rest = after;
            return Some(Value::Null);
        }
        let mut parts = Vec::new();
        match (&column.data_type, column.children.as_slice()) {
            (DataType::List(_), [element]) => self.items("[", "]", |parser| {
                parts.push(parser.value(element, Style::Cast, ",]")?);
                Some(())
            })?,
            (DataType::Map(..), [key, value]) => self.items("{", "}", |parser| {
                parts.push(parser.value(key, Style::Cast, "=").filter(|key| *key != Value::Null)?);
                parser.eat("=")?;
                parts.push(parser.value(value, Style::Cast, ",}")?);
                Some(())
            })?,
            (DataType::Struct(_), fields) => {
                parts.resize(fields.len(), Value::Null);
                self.items("{", "}", |parser| {
                    let name = parser.quoted(style)?;
                    let index = fields.iter().position(|f| f.name.eq_ignore_ascii_case(&name))?;
                    parser.eat(":")?;
                    parts[index] = parser.value(&fields[index], style, ",}")?;
                    Some(())
                })?;
            }
            _ => return self.leaf(style, ends).map(Value::Text),
        }
        Some(Value::Parts(parts))
    }

    fn leaf(&mut self, style: Style, ends: &str) -> Option<Cow<'a, str>> {
        if self.rest.starts_with('\'') {
            return self.quoted(style).map(Cow::Owned);
        }
        if style == Style::Sql && self.eat("CAST(").is_some() {
            let text = self.quoted(style)?;
            self.rest = self.rest.split_once(')')?.1;
            return Some(text.into());
        }
        if style == Style::Sql && self.rest.starts_with("CONCAT(") {
            let mut text = String::new();
            self.items("CONCAT(", ")", |parser| {
                match parser.eat("chr(0)") {
                    Some(()) => text.push('\0'),
                    None => text.push_str(&parser.quoted(style)?),
                }
                Some(())
            })?;
            return Some(text.into());
        }
        let (text, rest) = self.rest.split_at(self.rest.find(|c| ends.contains(c))?);
        self.rest = rest;
        Some(text.into())
    }

    fn items(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.eat(open)?;
        if self.eat(close).is_some() {
            return Some(());
        }
        loop {
            item(self)?;
            if self.eat(",").is_none() {
                return self.eat(close);
            }
        }
    }

    fn quoted(&mut self, style: Style) -> Option<String> {
        self.eat("'")?;
        let (mut text, mut chars) = (String::new(), self.rest.chars());
        loop {
            match chars.next()? {
                '\\' if style == Style::Cast => text.push(chars.next()?),
                '\'' if style == Style::Sql && chars.as_str().starts_with('\'') => {
                    text.push(chars.next()?);
                }
                '\'' => break,
                other => text.push(other),
            }
        }
        self.rest = chars.as_str();
        Some(text)
    }

    fn eat(&mut self, token: &str) -> Option<()> {
        self.rest = self.rest.trim_start_matches(' ').strip_prefix(token)?;
        Some(())
    }
}

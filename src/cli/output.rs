//! Standard output: lines, and results as a table, CSV or JSON.

use std::io::{self, BufWriter, Write};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Date32Type, Float64Type, Int64Type, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::TryStreamExt;

use super::arguments::ResultFormat;
use crate::engine::Batches;
use crate::error::{Error, Result, error, printable};
use crate::types::checked_cast;

/// A table is laid out in memory, so a longer result is printed as several.
const TABLE_ROWS: usize = 10_000;

/// Prints a line, with its control characters escaped. Unlike `println!`, it does not panic when the
/// reader has gone.
macro_rules! say {
    ($($line:tt)*) => {{
        use std::io::Write;
        let line = $crate::error::printable(&format!($($line)*));
        writeln!(std::io::stdout(), "{line}").map_err($crate::cli::output::unwritable)
    }};
}
pub(super) use say;

pub fn unwritable(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => error!(OutputClosed, "standard output is closed"),
        _ => error!(Unavailable, "cannot write the output: {error}"),
    }
}

/// Prints nothing for a statement that has no columns, or that fails before its first row.
pub async fn print_result(
    format: ResultFormat,
    schema: &SchemaRef,
    mut batches: Batches,
) -> Result<()> {
    let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    let (mut out, mut rows, mut table) = (BufWriter::new(io::stdout()), 0, Vec::new());
    let mut next = batches.try_next().await?;
    if names.is_empty() {
        return Ok(());
    }
    match format {
        ResultFormat::Table => Ok(()),
        ResultFormat::Csv => writeln!(out, "{}", csv_line(names.iter().map(|name| Some(*name)))),
        ResultFormat::Json => write!(out, "["),
    }
    .map_err(unwritable)?;
    while let Some(batch) = next {
        let render = if format == ResultFormat::Json { json_texts } else { texts };
        let columns = batch.columns().iter().map(render).collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            let cells = columns.iter().map(|column| column[row].as_deref());
            match format {
                ResultFormat::Csv => writeln!(out, "{}", csv_line(cells)),
                ResultFormat::Json => write!(
                    out,
                    "{}{}",
                    if rows == 0 { "" } else { ",\n " },
                    json_object(&names, cells)
                ),
                ResultFormat::Table => {
                    table.push(cells.map(table_cell).collect());
                    Ok(())
                }
            }
            .map_err(unwritable)?;
            rows += 1;
            if table.len() == TABLE_ROWS {
                writeln!(out, "{}", draw(&names, std::mem::take(&mut table))?)
                    .map_err(unwritable)?;
            }
        }
        next = batches.try_next().await?;
    }
    match format {
        ResultFormat::Table if rows == 0 || !table.is_empty() => {
            writeln!(out, "{}", draw(&names, table)?)
        }
        ResultFormat::Json => writeln!(out, "]"),
        _ => Ok(()),
    }
    .and_then(|()| out.flush())
    .map_err(unwritable)
}

fn texts(array: &ArrayRef) -> Result<Vec<Option<String>>> {
    let formatter = ArrayFormatter::try_new(
        array,
        &FormatOptions::default().with_null("NULL").with_display_error(false),
    )?;
    let infinity =
        |ticks: i64, infinite: i64| (ticks.checked_abs() == Some(infinite)).then_some(ticks > 0);
    let ticks = matches!(array.data_type(), DataType::Timestamp(..))
        .then(|| checked_cast(array, &DataType::Int64))
        .transpose()?;
    let text = |row| {
        let infinite = match array.as_primitive_opt::<Date32Type>() {
            Some(days) => infinity(days.value(row).into(), i32::MAX.into()),
            None => ticks
                .as_ref()
                .and_then(|ticks| infinity(ticks.as_primitive::<Int64Type>().value(row), i64::MAX)),
        };
        match infinite {
            Some(is_positive) => Ok(if is_positive { "infinity" } else { "-infinity" }.to_owned()),
            None => formatter.value(row).try_to_string(),
        }
    };
    Ok((0..array.len())
        .map(|row| array.is_valid(row).then(|| text(row)).transpose())
        .collect::<Result<_, _>>()?)
}

/// Each value as JSON. NaN and the infinities, which JSON lacks, are strings, not null.
fn json_texts(array: &ArrayRef) -> Result<Vec<Option<String>>> {
    let nested = |text: &dyn Fn(usize) -> Result<String>| {
        (0..array.len()).map(|row| array.is_valid(row).then(|| text(row)).transpose()).collect()
    };
    let list = |items: &ArrayRef| {
        let items = json_texts(items)?;
        Ok(format!(
            "[{}]",
            items
                .iter()
                .map(|item| item.as_deref().unwrap_or("null"))
                .collect::<Vec<_>>()
                .join(",")
        ))
    };
    match array.data_type() {
        DataType::List(_) => nested(&|row| list(&array.as_list::<i32>().value(row))),
        DataType::Map(..) => {
            nested(&|row| list(&(std::sync::Arc::new(array.as_map().value(row)) as ArrayRef)))
        }
        DataType::Struct(_) => {
            let fields =
                array.as_struct().columns().iter().map(json_texts).collect::<Result<Vec<_>>>()?;
            let names = array.as_struct().column_names();
            nested(&|row| Ok(json_object(&names, fields.iter().map(|field| field[row].as_deref()))))
        }
        other => {
            let floats =
                other.is_floating().then(|| checked_cast(array, &DataType::Float64)).transpose()?;
            let is_finite = |row| {
                floats.as_ref().is_none_or(|floats| {
                    floats.as_primitive::<Float64Type>().value(row).is_finite()
                })
            };
            let is_bare =
                |row| *other == DataType::Boolean || (other.is_numeric() && is_finite(row));
            let values = texts(array)?.into_iter().enumerate();
            Ok(values
                .map(|(row, text)| {
                    text.map(|text| if is_bare(row) { text } else { json_string(&text) })
                })
                .collect())
        }
    }
}

fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn json_object<'a>(names: &[&str], values: impl Iterator<Item = Option<&'a str>>) -> String {
    let pairs = names
        .iter()
        .zip(values)
        .map(|(name, value)| format!("{}:{}", json_string(name), value.unwrap_or("null")));
    format!("{{{}}}", pairs.collect::<Vec<_>>().join(","))
}

/// NULL is an empty field, and empty text is `""`. A spreadsheet would run text that starts like a
/// formula, so that gets an apostrophe in front.
fn csv_line<'a>(cells: impl Iterator<Item = Option<&'a str>>) -> String {
    let field = |cell: Option<&str>| {
        let Some(text) = cell else { return String::new() };
        let is_formula =
            text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.parse::<f64>().is_err();
        let text = if is_formula { format!("'{text}") } else { text.to_owned() };
        if text.is_empty() || text.contains([',', '"', '\n', '\r']) {
            format!("\"{}\"", text.replace('"', "\"\""))
        } else {
            text
        }
    };
    cells.map(field).collect::<Vec<_>>().join(",")
}

fn table_cell(cell: Option<&str>) -> String {
    printable(cell.unwrap_or("NULL"))
}

fn draw(names: &[&str], rows: Vec<Vec<String>>) -> Result<String> {
    let column = |(at, name): (usize, &&str)| -> (String, ArrayRef) {
        (
            table_cell(Some(name)),
            std::sync::Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row[at]))),
        )
    };
    let batch = RecordBatch::try_from_iter(names.iter().enumerate().map(column))?;
    Ok(arrow::util::pretty::pretty_format_batches(&[batch])?.to_string())
}

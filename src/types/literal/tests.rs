use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::nested::Style;
use super::{Value, to_array};
use crate::fuzz::column;
use crate::types::column::Column;

/// `list struct int8` is a list of structs with one field, `a`. A map's keys are text.
fn column_of(types: &str) -> Column {
    let mut names = types.split(' ').rev();
    let leaf = column(names.next().unwrap(), Vec::new());
    names.fold(leaf, |inner, name| match name {
        "map" => column(name, vec![column("varchar", Vec::new()), inner]),
        _ => column(name, vec![inner]),
    })
}

fn read(types: &str, text: &str, style: Style) -> Option<String> {
    let column = column_of(types);
    let array = to_array(&column, &[&Value::parse(&column, text, style).ok()?]).ok()?;
    let options = FormatOptions::default().with_null("<null>");
    Some(ArrayFormatter::try_new(&array, &options).unwrap().value(0).to_string())
}

#[test]
fn text_is_read_as_its_type() {
    for (types, text, expected) in [
        ("boolean", "1", "true"),
        ("uint64", "18446744073709551615", "18446744073709551615"),
        ("float64", "-inf", "-inf"),
        ("decimal(5,2)", "-1.50", "-1.50"),
        ("blob", r"a\x00\xFF", "6100ff"),
        ("date", "0001-12-31 (BC)", "0000-12-31"),
        ("timetz", "01:00:00+02", "23:00:00"),
        ("timestamptz", "2026-01-01 05:30:00.5+05:30", "2026-01-01T00:00:00.500Z"),
        ("interval", "1 year 2 mons -3 days 04:00:00", "14 mons -3 days 4 hours"),
        ("list varchar", r"['a,b', NULL, 'NULL', 'it\'s', '']", "[a,b, <null>, NULL, it's, ]"),
        ("list list int8", "[[], NULL, [1, 2]]", "[[], <null>, [1, 2]]"),
        ("map struct int8", "{k={'a': 1}, 'x=y'=NULL}", "{k: {a: 1}, x=y: <null>}"),
    ] {
        assert_eq!(read(types, text, Style::Cast).as_deref(), Some(expected), "{types}");
    }
    assert_eq!(read("struct varchar", r"{'a': 'it''s \'}", Style::Sql).unwrap(), r"{a: it's \}");
    assert_eq!(
        read("struct date", "{'a': CAST('2024-02-29' AS DATE)}", Style::Sql).unwrap(),
        "{a: 2024-02-29}"
    );
}

#[test]
fn text_that_is_not_of_its_type_is_refused() {
    for (types, text) in [
        ("int8", "128"),
        ("int64", "1.5"),
        ("decimal(5,2)", "1000.00"),
        ("date", "2026-02-30"),
        ("timestamp_ns", "2300-01-01 00:00:00"),
        ("list int8", "[1, 2"),
        ("list int8", "[1] 2"),
        ("struct int8", "{'b': 1}"),
        ("map int8", "{NULL=1}"),
    ] {
        assert_eq!(read(types, text, Style::Cast), None, "{text} as {types}");
    }
}

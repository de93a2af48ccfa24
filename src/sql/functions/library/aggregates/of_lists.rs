//! Any aggregate, over the elements of one list: `list_aggregate(l, 'sum')`, or `list_sum(l)`.

use arrow::datatypes::DataType;

use super::{Group, Summary};
use crate::error::{Result, error};
use crate::sql::functions::library::overload::{Arguments, Choice};
use crate::sql::functions::library::{Call, LIBRARY, Library};
use crate::types::value::{Value, element_type};

const WITH_OWN_NAME: &str = "any_value avg bit_and bit_or bit_xor bool_and bool_or count entropy first histogram kurtosis \
    kurtosis_pop last mad max median min mode product sem skewness stddev_pop stddev_samp string_agg sum var_pop var_samp";

pub fn add_to(library: &mut Library) {
    for name in WITH_OWN_NAME.split(' ') {
        library
            .scalar(&format!("list_{name}(ANY[]) ?"), move |call| over_elements(call, name))
            .returning(|own| result_type(own, own.name.trim_start_matches("list_")));
    }
    library
        .scalar("list_aggregate list_aggr array_aggregate array_aggr aggregate(ANY[], VARCHAR, ANY...) ?", |call| over_elements(call, call[1].text()))
        .returning(|own| result_type(own, own.constant(1)?.text()));
}

/// `types` are those of the list, the aggregate's name, and its further arguments.
fn choose(name: &str, types: &[DataType]) -> Result<Choice<Summary>> {
    let own = name.to_ascii_lowercase();
    let function = LIBRARY.aggregates.named(if own == "count" { "Count" } else { &own });
    let function =
        function.ok_or_else(|| error!(Invalid, "there is no aggregate {name} for a list"))?;
    let choice =
        function.choose(std::iter::once(element_type(&types[0])).chain(types.iter().skip(2)))?;
    let inputs = if let Summary::OfAll { inputs, .. } = choice.overload.body {
        inputs
    } else {
        choice.types.len()
    };
    (inputs == 1)
        .then_some(choice)
        .ok_or_else(|| error!(Invalid, "{name} takes more than one list"))
}

fn result_type(arguments: &Arguments, name: &str) -> Result<DataType> {
    choose(name, arguments.types)?.result_type(&[])
}

fn over_elements(call: &Call, name: &str) -> Result<Value> {
    let choice = call.prepare(name, || choose(name, call.types))?;
    let (overload, types) = (choice.overload, &choice.types);
    let taken = call[0].items().iter().filter(|own| overload.takes_nulls || !own.is_null());
    let values = taken
        .map(|own| call.cast(own, element_type(&call.types[0]), &types[0]))
        .collect::<Result<Vec<_>>>()?;
    let constants =
        (2..call.types.len()).map(|at| call.cast(&call[at], &call.types[at], &types[at - 1]));
    let (rows, constants) =
        (values.chunks(1).collect::<Vec<_>>(), constants.collect::<Result<Vec<_>>>()?);
    overload.body.of(&Group { rows: &rows, constants: &constants, types, result: call.result })
}

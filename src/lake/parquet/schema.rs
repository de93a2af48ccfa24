//! A Parquet file's schema, as the reader must be told it to give every value whole.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef, TimeUnit};
use datafusion::parquet::arrow::parquet_to_arrow_schema;
use datafusion::parquet::basic::{ConvertedType, Type as PhysicalType};
use datafusion::parquet::errors::Result;
use datafusion::parquet::schema::types::{
    ColumnDescPtr, SchemaDescPtr, SchemaDescriptor, Type, TypePtr,
};

/// A physical type and its length, with no annotation.
pub type Plain = (PhysicalType, i32);

/// From the Parquet types alone: a writer's Arrow hints would bring in dictionaries and the like.
pub fn arrow_schema(parquet: &SchemaDescriptor) -> Result<SchemaRef> {
    let (schema, mut leaves) = (parquet_to_arrow_schema(parquet, None)?, parquet.columns().iter());
    let fields = schema.fields().iter().map(|field| match with_whole_times(field, &mut leaves) {
        text if *text.data_type() == DataType::Utf8 => retyped(&text, DataType::Utf8View),
        other => other,
    });
    Ok(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
}

pub fn without_intervals(schema: &SchemaDescriptor) -> Result<SchemaDescPtr> {
    with_plain_leaves(schema, |at| {
        let is_interval = schema.column(at).converted_type() == ConvertedType::INTERVAL;
        is_interval.then_some((PhysicalType::FIXED_LEN_BYTE_ARRAY, 12))
    })
}

/// The schema with another type for each leaf, by position, for which `plain` gives one.
pub fn with_plain_leaves(
    schema: &SchemaDescriptor,
    plain: impl Fn(usize) -> Option<Plain>,
) -> Result<SchemaDescPtr> {
    let root = replace_leaves(&schema.root_schema_ptr(), &mut (0..).map(plain))?;
    Ok(Arc::new(SchemaDescriptor::new(root)))
}

fn replace_leaves(
    node: &TypePtr,
    types: &mut dyn Iterator<Item = Option<Plain>>,
) -> Result<TypePtr> {
    let info = node.get_basic_info();
    if let Type::GroupType { fields, .. } = node.as_ref() {
        let fields = fields.iter().map(|field| replace_leaves(field, types));
        let fields = fields.collect::<Result<_>>()?;
        return Ok(Arc::new(Type::GroupType { basic_info: info.clone(), fields }));
    }
    let Some((physical, length)) = types.next().flatten() else { return Ok(node.clone()) };
    let leaf = Type::primitive_type_builder(info.name(), physical)
        .with_length(length)
        .with_repetition(info.repetition())
        .with_id(info.has_id().then(|| info.id()));
    Ok(Arc::new(leaf.build()?))
}

/// INT96 spans more years than nanoseconds do. Arrow's leaves come in the order of Parquet's.
fn with_whole_times(field: &FieldRef, leaves: &mut std::slice::Iter<ColumnDescPtr>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| with_whole_times(field, leaves)).collect())
        }
        DataType::List(element) => DataType::List(with_whole_times(element, leaves)),
        DataType::Map(entries, sorted) => DataType::Map(with_whole_times(entries, leaves), *sorted),
        leaf => match (leaf, leaves.next().map(|stored| stored.physical_type())) {
            (DataType::Timestamp(_, zone), Some(PhysicalType::INT96)) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            _ => return field.clone(),
        },
    };
    retyped(field, data_type)
}

fn retyped(field: &FieldRef, data_type: DataType) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

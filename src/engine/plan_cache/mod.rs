//! Keeps optimized plans, so that a statement that comes again is neither parsed nor bound nor optimized.
//!
//! A statement's **values** are its literals and its parameters. The first time that a [`Shape`] is seen, its plan is kept for
//! just those values. When it comes with others, the ones that differ are [opened](holes) if they can be, and one plan then
//! serves all. So in `WHERE table_id = 7 ORDER BY 1 LIMIT 50`, only the 7 ever becomes a hole.
//!
//! A plan is kept for one user, under one set of settings and grants, until the lake's definitions change. It holds no rows.

mod holes;
mod template;

pub use template::{Template, plan_and_keep};

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use parking_lot::Mutex;

use crate::metering::unmetered_now;
use crate::sql::context::{QueryContext, Rights};
use crate::sql::parse::shape::Shape;
use crate::sql::session::Dialect;

const CAPACITY_BYTES: usize = 64 << 20;
/// For a statement's text and its parameters. A longer one seldom comes twice.
const MAX_STATEMENT_BYTES: usize = 16 << 10;
/// What a token takes in a key.
const TOKEN_BYTES: usize = 96;

#[derive(Default)]
pub struct PlanCache(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// The version of the definitions that all plans are of.
    defined_at: u64,
    shapes: HashMap<Arc<Key>, Plans>,
    bytes: usize,
    clock: u64,
}

/// A statement in a context.
pub struct Asked {
    key: Arc<Key>,
    /// The literals, and then the parameters.
    values: Vec<ScalarValue>,
    literals: usize,
    versions: (u64, u64),
    rights: Rights,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    shape: Shape,
    /// Of each value: its type, and whether it is NULL or too large for an `INTEGER`. Each of those can change a plan.
    kinds: Vec<(DataType, bool)>,
    user: String,
    settings: (Option<String>, Option<i64>, Option<Dialect>, Option<String>),
    /// The addresses of the policy and the grants. [`Plans`] keeps those from being used again.
    rights: [usize; 2],
}

/// Those of one key.
struct Plans {
    /// As it was first seen.
    values: Vec<ScalarValue>,
    slots: Vec<Slot>,
    /// By the values that are not open.
    templates: HashMap<Vec<ScalarValue>, Arc<Template>>,
    bytes: usize,
    last_used: u64,
    _rights: Rights,
}

/// What is known of the place of one value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    /// It has always had the same.
    Constant,
    Open,
    /// The plan depends on it.
    Fixed,
}

impl Asked {
    /// `None` if its plan cannot be kept.
    pub fn new(
        sql: &str,
        parameters: &[Arc<[ScalarValue]>],
        context: &QueryContext,
    ) -> Option<Self> {
        let (versions, settings, rights) =
            (context.catalog.versions()?, &context.session.settings, &context.rights);
        let parameters = match parameters {
            [] => &[][..],
            [only] => only,
            _ => return None,
        };
        if sql.len() + parameters.iter().map(ScalarValue::size).sum::<usize>() > MAX_STATEMENT_BYTES
        {
            return None;
        }
        let (shape, mut values) = Shape::of(sql)?;
        let literals = values.len();
        values.extend_from_slice(parameters);
        let is_unusual = |own: &ScalarValue| {
            own.is_null()
                || matches!(own, ScalarValue::Int64(Some(own)) if i32::try_from(*own).is_err())
        };
        let key = Key {
            shape,
            kinds: values.iter().map(|own| (own.data_type(), is_unusual(own))).collect(),
            user: context.session.principal.name().to_owned(),
            settings: (
                settings.schema.clone(),
                settings.snapshot,
                settings.dialect,
                settings.zone.map(|own| own.name().to_owned()),
            ),
            rights: [
                rights.policy.as_ref().map_or(0, |own| Arc::as_ptr(own).addr()),
                rights.grants.as_ref().map_or(0, |own| Arc::as_ptr(own).addr()),
            ],
        };
        Some(Self { key: Arc::new(key), values, literals, versions, rights: rights.clone() })
    }

    fn closed(&self, slots: &[Slot]) -> Vec<ScalarValue> {
        self.values
            .iter()
            .zip(slots)
            .filter(|own| *own.1 != Slot::Open)
            .map(|own| own.0.clone())
            .collect()
    }
}

impl PlanCache {
    pub fn find(&self, asked: &Asked) -> Option<Arc<Template>> {
        unmetered_now(|| {
            let kept = &mut *self.0.lock();
            let plans =
                kept.shapes.get_mut(&asked.key).filter(|_| kept.defined_at == asked.versions.0)?;
            kept.clock += 1;
            plans.last_used = kept.clock;
            plans
                .templates
                .get(&asked.closed(&plans.slots))
                .filter(|own| own.holds_at(asked.versions.1))
                .cloned()
        })
    }

    pub fn bytes(&self) -> usize {
        self.0.lock().bytes
    }

    /// The slots as they are known, and with those opened that have a new value now.
    fn slots(&self, asked: &Asked) -> [Vec<Slot>; 2] {
        let kept = self.0.lock();
        let Some(plans) =
            kept.shapes.get(&asked.key).filter(|_| kept.defined_at == asked.versions.0)
        else {
            return [(); 2].map(|()| vec![Slot::Constant; asked.values.len()]);
        };
        let wanted = plans.slots.iter().zip(plans.values.iter().zip(&asked.values));
        let wanted =
            wanted.map(
                |(&own, (first, now))| {
                    if own == Slot::Constant && first != now { Slot::Open } else { own }
                },
            );
        [plans.slots.clone(), wanted.collect()]
    }

    fn insert(&self, asked: &Asked, slots: Vec<Slot>, template: Arc<Template>) {
        unmetered_now(|| {
            let kept = &mut *self.0.lock();
            if asked.versions.0 > kept.defined_at {
                *kept = Kept { defined_at: asked.versions.0, ..Kept::default() };
            }
            if asked.versions.0 < kept.defined_at || template.bytes > CAPACITY_BYTES / 32 {
                return;
            }
            let (values, _rights) = (asked.values.clone(), asked.rights.clone());
            let plans = kept.shapes.entry(asked.key.clone());
            let plans = plans.or_insert(Plans {
                values,
                slots: Vec::new(),
                templates: HashMap::new(),
                bytes: 0,
                last_used: 0,
                _rights,
            });
            kept.bytes -= plans.bytes;
            // One shape whose values all stay fixed must not push out the others.
            if plans.slots != slots
                || plans.templates.is_empty()
                || plans.bytes > CAPACITY_BYTES / 16
            {
                plans.templates.clear();
                plans.bytes = asked.key.shape.tokens() * TOKEN_BYTES + MAX_STATEMENT_BYTES;
            }
            plans.bytes +=
                template.bytes + asked.values.iter().map(ScalarValue::size).sum::<usize>();
            plans.templates.insert(asked.closed(&slots), template);
            kept.clock += 1;
            (plans.slots, plans.last_used, kept.bytes) =
                (slots, kept.clock, kept.bytes + plans.bytes);
            while kept.bytes > CAPACITY_BYTES
                && let Some(oldest) =
                    kept.shapes.iter().min_by_key(|own| own.1.last_used).map(|own| own.0.clone())
            {
                kept.bytes -= kept.shapes.remove(&oldest).map_or(0, |own| own.bytes);
            }
        });
    }
}

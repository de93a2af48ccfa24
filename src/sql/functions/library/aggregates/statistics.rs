//! Spread, shape, correlation and regression.

use super::{Group, Library};
use crate::error::{Result, bail};

/// Of pairs `(y, x)`, or of single values as both. The sums are of products of distances from the means.
#[derive(Default)]
struct Moments {
    count: f64,
    mean_y: f64,
    mean_x: f64,
    yy: f64,
    xx: f64,
    xy: f64,
}

type Statistic = fn(&Moments) -> Option<f64>;

pub fn add_to(library: &mut Library) {
    let of_one: [(&str, Option<&str>, Statistic); 5] = [
        ("var_pop", Some("var_pop"), |own| Some(own.xx / own.count)),
        ("var_samp variance", Some("var_samp"), |own| own.sample(own.xx)),
        ("stddev_pop", Some("stddev_pop"), |own| Some((own.xx / own.count).sqrt())),
        ("stddev stddev_samp", Some("stddev"), |own| own.sample(own.xx).map(f64::sqrt)),
        ("sem", None, |own| Some((own.xx / own.count).sqrt() / own.count.sqrt())),
    ];
    for (names, native, statistic) in of_one {
        library
            .total(&format!("{names}(DOUBLE) DOUBLE"), 1, move |group| {
                finite(statistic(&Moments::of(group, 0)))
            })
            .native = native;
    }
    let of_pairs: [(&str, Statistic); 11] = [
        ("covar_pop", |own| Some(own.xy / own.count)),
        ("covar_samp", |own| own.sample(own.xy)),
        ("corr", |own| Some(own.correlation())),
        ("regr_avgx", |own| Some(own.mean_x)),
        ("regr_avgy", |own| Some(own.mean_y)),
        ("regr_sxx", |own| Some(own.xx)),
        ("regr_syy", |own| Some(own.yy)),
        ("regr_sxy", |own| Some(own.xy)),
        ("regr_slope", |own| Some(own.xy / own.xx)),
        ("regr_intercept", |own| {
            (own.xx != 0.0).then(|| own.mean_y - own.xy / own.xx * own.mean_x)
        }),
        ("regr_r2", |own| {
            (own.xx != 0.0).then(|| if own.yy == 0.0 { 1.0 } else { own.correlation().powi(2) })
        }),
    ];
    for (name, statistic) in of_pairs {
        library.total(&format!("{name}(DOUBLE, DOUBLE) DOUBLE"), 2, move |group| {
            let moments = Moments::of(group, 1);
            finite(Some(moments.xx + moments.yy))?;
            Ok(statistic(&moments))
        });
    }
    library.aggregate("regr_count(DOUBLE, DOUBLE) BIGINT", 2, |group| Ok(group.rows.len()));
    library.total("skewness(DOUBLE) DOUBLE", 1, |group| {
        let ([second, third, _], n) = (central_moments(group)?, group.count());
        Ok((n > 2.0).then(|| (n * (n - 1.0)).sqrt() / (n - 2.0) * third / second.powi(3).sqrt()))
    });
    library.total("kurtosis_pop(DOUBLE) DOUBLE", 1, |group| {
        let [second, _, fourth] = central_moments(group)?;
        Ok((second > 0.0).then(|| fourth / (second * second) - 3.0))
    });
    library.total("kurtosis(DOUBLE) DOUBLE", 1, |group| {
        let ([second, _, fourth], n) = (central_moments(group)?, group.count());
        let excess = (n + 1.0) * fourth / (second * second) - 3.0 * (n - 1.0);
        Ok((second > 0.0 && n > 3.0).then(|| (n - 1.0) * excess / ((n - 2.0) * (n - 3.0))))
    });
}

fn finite(statistic: Option<f64>) -> Result<Option<f64>> {
    if statistic.is_some_and(|own| !own.is_finite()) {
        bail!(
            OutOfRange,
            "the statistic is out of range, as a value is infinite, NaN or too large"
        );
    }
    Ok(statistic)
}

/// The second, third and fourth.
fn central_moments(group: &Group) -> Result<[f64; 3]> {
    let mean = Moments::of(group, 0).mean_x;
    let moments = [2, 3, 4].map(|power| {
        group.values().map(|own| (own.float() - mean).powi(power)).sum::<f64>() / group.count()
    });
    finite(Some(moments[2])).map(|_| moments)
}

impl Moments {
    /// By Welford's method. `x` is that argument.
    fn of(group: &Group, x: usize) -> Self {
        let mut own = Self::default();
        for (y, x) in group.rows.iter().map(|row| (row[0].float(), row[x].float())) {
            let (step_y, step_x) = (y - own.mean_y, x - own.mean_x);
            own.count += 1.0;
            own.mean_y += step_y / own.count;
            own.mean_x += step_x / own.count;
            own.yy += step_y * (y - own.mean_y);
            own.xx += step_x * (x - own.mean_x);
            own.xy += step_x * (y - own.mean_y);
        }
        own
    }

    fn sample(&self, sum: f64) -> Option<f64> {
        (self.count > 1.0).then(|| sum / (self.count - 1.0))
    }

    fn correlation(&self) -> f64 {
        self.xy / self.count / ((self.xx / self.count).sqrt() * (self.yy / self.count).sqrt())
    }
}

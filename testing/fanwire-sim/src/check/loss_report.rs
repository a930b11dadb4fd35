//! How much was lost in a campaign, and with which excuses.

use std::fmt;

use super::excuse::Excuse;
use crate::base::totals::Totals;

pub(super) const DELIVERED: &str = "messages: delivered";
pub(super) const SAMPLED: &str = "lossless deliveries: sampled";
pub(super) const SAMPLED_IN_WINDOW: &str = "lossless deliveries: sampled inside a window";

/// Prints the share of the losses that faults excused, and a count for each excuse.
#[derive(Clone, Copy, Debug)]
pub struct LossReport<'a>(pub &'a Totals);

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

impl fmt::Display for LossReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |excuse: &Excuse| self.0.get(excuse.label());
        let groups = [
            ("allowed by the settings", &Excuse::BY_SETTINGS[..]),
            ("excused by a fault", &Excuse::BY_FAULTS[..]),
        ];
        let lost: u64 = groups.iter().flat_map(|(_, excuses)| *excuses).map(count).sum();
        let owed = lost + self.0.get(DELIVERED);
        writeln!(f, "Of {owed} messages owed, {lost} ({:.2}%) were lost.", percent(lost, owed))?;
        for (name, excuses) in groups {
            let sum = excuses.iter().map(count).sum();
            writeln!(f, "{:5.1}% of the losses were {name}:", percent(sum, lost))?;
            for excuse in excuses {
                let label = excuse.label().trim_start_matches("lost: ");
                writeln!(
                    f,
                    "{:9.1}% {:>10}  {label}",
                    percent(count(excuse), lost),
                    count(excuse)
                )?;
            }
        }
        let blind = percent(self.0.get(SAMPLED_IN_WINDOW), self.0.get(SAMPLED));
        writeln!(
            f,
            "A loss would have been excused in place of {blind:.1}% of lossless deliveries."
        )
    }
}

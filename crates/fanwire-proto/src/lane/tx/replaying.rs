//! What a lane of history needs beyond any other.

use super::Lane;
use super::packer::Store;
use crate::base::pool::Pool;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::wire::Fragment;

impl Lane {
    /// Adds the next part of a message that is too long to be copied at once.
    pub fn append_part(&mut self, part: Fragment<'_>, pool: &mut Pool) {
        self.packer.push_fragments(part, &mut Store { window: &mut self.window, pool });
    }

    /// Its member has no room for the next packet.
    pub fn is_held(&mut self) -> bool {
        self.window.sent >= self.summary().credit
    }

    /// Whether something that was added since the last send could leave now. If only the budget
    /// is in the way, the limiter is told.
    pub fn could_send(&mut self, now: Time, limiter: &mut Limiter) -> bool {
        if self.is_drained() || self.is_held() || self.lagging {
            return false;
        }
        let is_allowed = limiter.allowance(now) > 0;
        if !is_allowed {
            limiter.want();
        }
        is_allowed
    }
}

use std::{mem, time::Duration};

use tokio::time::Instant;

/// While new events wait, a member spends this many times as long on them as on repeats.
const NEW_PER_REPEAT: u32 = 9;
/// How long a member that found no repeat takes new events first.
const RECHECK: Duration = Duration::from_millis(50);

/// Chooses whether the member of a group asks first for a new event, or for one whose lease has
/// lapsed. It is public for native stores, which deliver their own events.
///
/// While both kinds wait, repeats get a tenth of the member's time. So events that keep failing,
/// however slowly, never hold up the others, and a steady flow of new events never starves a repeat.
#[derive(Debug, Default)]
pub struct RepeatPacing {
    /// Until then, new events go first.
    new_first_until: Option<Instant>,
    /// When the member last came back for an event. Asking for a repeat is part of the repeat's cost.
    asked: Option<Instant>,
    /// Whether the member was then given a repeat.
    has_repeat: bool,
}

impl RepeatPacing {
    /// Call it when the member comes back for its next event.
    pub fn repeat_goes_first(&mut self) -> bool {
        let now = Instant::now();
        if let (Some(asked), true) = (self.asked.replace(now), mem::take(&mut self.has_repeat)) {
            self.new_first_until = Some(now + (now - asked) * NEW_PER_REPEAT);
        }
        self.new_first_until.is_none_or(|until| until <= now)
    }

    /// Call it after each look for a repeat, with whether the member was given one.
    pub fn looked_for_repeat(&mut self, found: bool) {
        self.has_repeat = found;
        if !found {
            self.new_first_until = Some(Instant::now() + RECHECK);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_time_that_the_store_takes_to_give_a_repeat_counts_towards_its_share() {
        let (mut pacing, millis) = (RepeatPacing::default(), Duration::from_millis);
        assert!(pacing.repeat_goes_first());
        advance(millis(10)).await;
        pacing.looked_for_repeat(true);
        assert!(!pacing.repeat_goes_first());
        advance(millis(89)).await;
        assert!(!pacing.repeat_goes_first());
        advance(millis(1)).await;
        assert!(pacing.repeat_goes_first());
    }
}

//! All that each key may hold. That is one thing, until a call fails or is dropped.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    call::{Answer, Call, KEYS, Name},
    rules::{Entry, Rules},
};

type Candidates = BTreeSet<Option<Entry>>;

/// How a call ended.
#[derive(Debug)]
pub(super) enum Ending {
    Answered(Answer),
    /// It was answered though a store call failed, so a read may have skipped its own write.
    Survived(Answer),
    /// It failed or was dropped, and any part of it may have taken effect.
    Unknown,
}

#[derive(Debug)]
pub(super) struct Model {
    pub(super) rules: Rules,
    /// Several targets can disagree after a failure, so one answer says nothing of the next.
    pub(super) several_targets: bool,
    /// An idle renewal of under 1% may be skipped.
    durable: bool,
    keys: BTreeMap<Name, Candidates>,
}

impl Model {
    pub(super) fn new(rules: Rules, several_targets: bool, durable: bool) -> Self {
        let keys = KEYS.map(|key| (key, Candidates::from([None]))).into();
        Self { rules, several_targets, durable, keys }
    }

    /// The live entries that `key` may hold.
    pub(super) fn entries(&self, key: Name) -> impl Iterator<Item = &Entry> {
        self.keys[key].iter().flatten().filter(|entry| self.rules.is_live(entry))
    }

    /// Whether there is only one thing that `key` may hold.
    pub(super) fn is_sure_of(&self, key: Name) -> bool {
        self.keys[key].len() == 1
    }

    pub(super) fn move_clock(&mut self, to: u64) {
        for candidates in self.keys.values_mut() {
            // What has expired may have been reclaimed. If not, a step back revives it.
            if candidates.iter().flatten().any(|entry| !self.rules.is_live(entry)) {
                candidates.insert(None);
            }
        }
        self.rules.now = to;
    }

    /// Takes in what came of `call`, or says why it cannot be so.
    pub(super) fn observe(&mut self, call: &Call, ending: &Ending) -> Result<(), String> {
        let (answer, sure) = match ending {
            Ending::Answered(answer) => (Some(answer), true),
            Ending::Survived(answer) => (Some(answer), call.keys().is_some() && !call.is_read()),
            Ending::Unknown => (None, false),
        };
        match (call, answer) {
            (Call::Keys(prefix), Some(Answer::Keys(listed))) => {
                let mut seen = 0;
                for key in KEYS.into_iter().filter(|key| key.starts_with(prefix)) {
                    let there = listed.iter().any(|listed| listed == key);
                    seen += usize::from(there);
                    self.advance(&Call::Has(key), Some(&Answer::Flag(there)), sure)?;
                }
                (seen == listed.len()).then_some(()).ok_or("a stray or repeated key".into())
            }
            (Call::Clear, _) => KEYS
                .into_iter()
                .try_for_each(|key| self.advance(&Call::Delete(key, None), None, answer.is_some())),
            (Call::Tagged(tag), Some(Answer::Keys(listed))) => {
                let is_listed = |key: &Name| listed.iter().any(|listed| listed == key);
                // An expired entry that it leaves out need not have been looked at.
                for key in KEYS {
                    let answer = Answer::Flag(is_listed(&key));
                    self.advance(&Call::Carries(key, tag), Some(&answer), false)?;
                }
                let seen = KEYS.into_iter().filter(is_listed).count();
                (seen == listed.len()).then_some(()).ok_or("a stray or repeated key".into())
            }
            (Call::DeleteTagged(tag), _) => self.delete_tagged(tag, answer),
            (Call::Atomic(calls), Some(Answer::Flag(false))) => {
                let may_refuse = calls.iter().any(|call| self.may_refuse(call));
                may_refuse.then_some(()).ok_or("every condition held".into())
            }
            (Call::Atomic(calls), _) => calls.iter().try_for_each(|call| {
                self.advance(call, answer.filter(|_| !call.is_optional()), answer.is_some())
            }),
            _ => self.advance(call, answer, sure),
        }
    }

    fn may_refuse(&self, call: &Call) -> bool {
        let (key, _) = call.keys().expect("each call of an atomic has a key");
        let answer =
            |held: &Option<Entry>| self.rules.apply(call, key, self.rules.live(held.clone())).0;
        !call.is_optional() && self.keys[key].iter().any(|held| answer(held) == Answer::Flag(false))
    }

    fn delete_tagged(&mut self, tag: Name, answer: Option<&Answer>) -> Result<(), String> {
        let (mut least, mut most) = (0, 0);
        for candidates in self.keys.values_mut() {
            let goes = |held: &Option<Entry>| {
                held.as_ref()
                    .is_some_and(|entry| self.rules.is_live(entry) && entry.tag == Some(tag))
            };
            if !candidates.iter().any(goes) {
                continue;
            }
            (least, most) = (least + i64::from(candidates.iter().all(goes)), most + 1);
            if answer.is_some() {
                candidates.retain(|held| !goes(held));
            }
            candidates.insert(None);
        }
        match answer {
            Some(Answer::Count(count)) if !(least..=most).contains(count) => {
                Err(format!("expected a count from {least} to {most}"))
            }
            _ => Ok(()),
        }
    }

    /// Unless it is `sure` that the call ran to its end, what was there before stays possible.
    fn advance(&mut self, call: &Call, answer: Option<&Answer>, sure: bool) -> Result<(), String> {
        let Some((key, destination)) = call.keys() else { return Ok(()) };
        let live: Candidates =
            self.keys[key].iter().map(|it| self.rules.live(it.clone())).collect();
        let torn = self.several_targets && live.len() > 1 && !self.rules.overwrites(call);
        let (mut expected, mut left, mut carried) = (vec![], Candidates::new(), Candidates::new());
        for before in live {
            let (result, after) = self.rules.apply(call, key, before.clone());
            if torn || answer.is_none_or(|answer| *answer == result) {
                if self.may_skip_renewal(call, &before, &after) {
                    left.insert(before.clone());
                }
                left.insert(after);
                if before.is_some() {
                    carried.insert(before);
                }
            }
            expected.push(result);
        }
        if answer.is_some_and(|answer| !expected.contains(answer)) {
            return Err(format!("expected one of {expected:?}, from {:?}", self.keys[key]));
        }
        // A refused call has not looked at the key, so an expired entry may still be there.
        let refused = matches!(answer, Some(Answer::InvalidTtl | Answer::BrokenBody));
        self.update(key, left, sure && !torn && !refused);
        if let Some(destination) = destination.filter(|_| !carried.is_empty()) {
            self.update(destination, carried, sure && !torn);
        }
        Ok(())
    }

    fn update(&mut self, key: Name, new: Candidates, replace: bool) {
        let candidates = self.keys.entry(key).or_default();
        if replace {
            candidates.clear();
        }
        candidates.extend(new);
    }

    fn may_skip_renewal(&self, call: &Call, before: &Option<Entry>, after: &Option<Entry>) -> bool {
        let (Some(before), Some(after)) = (before, after) else { return false };
        self.durable && call.renews() && (after.deadline - before.deadline) * 100 < before.idle
    }
}

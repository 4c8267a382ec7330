//! A hot kernel comes in *variants*, such as tiles of different sizes, which give the same result up to rounding.
//!
//! A *family* lists the variants of one kernel, and estimates what each would cost for a call. The cheapest runs at once.
//! Calls of about the same shapes form a *class*. The first large call of a class enters a [`Contest`], in which the
//! tuner times the promising variants. From then on the class gets the winner.

use std::cell::RefCell;
use std::fmt::Arguments;

use crate::{Adapter, DispatchList, View};
use margay::ops::Op;

/// A call that touches fewer elements than this takes too little time for its variant to matter.
const LEAST_WORK: f64 = (1 << 20) as f64;
/// The most variants in a contest, and how many times the cheapest one's cost each may have.
const MAX_ENTRANTS: usize = 6;
const MAX_HANDICAP: f64 = 3.0;
/// The most classes that enter contests on one device.
const MAX_CONTESTS: usize = 128;

/// The cost of a variant that can do a call, but should do it only if it is forced to.
pub const UNSUITED: f64 = f64::MAX;

/// The settings of one variant.
pub trait Variant: Copy {
    /// Whether an adapter has the features and the limits that it needs.
    fn runs_on(&self, _adapter: &Adapter) -> bool {
        true
    }
}

/// Variants by their names, each of which starts with the family's.
pub type Family<V> = [(&'static str, V)];

/// The names of the variants that an adapter can run.
pub fn runnable<V: Variant>(family: &Family<V>, adapter: &Adapter) -> Vec<&'static str> {
    family.iter().filter(|(_, variant)| variant.runs_on(adapter)).map(|&(name, _)| name).collect()
}

/// A size as it appears in the name of a class: the next power of two.
pub fn rounded(size: usize) -> u64 {
    (size as u64).next_power_of_two()
}

/// A class that has no winner yet.
#[derive(Clone, Debug)]
pub struct Class {
    pub name: String,
    /// The variants that are worth timing. The first is the default.
    pub entrants: Vec<&'static str>,
    /// About how many elements a call touches.
    pub work: f64,
}

/// A class, with a call of it that the tuner can repeat on buffers of its own.
pub struct Contest {
    pub class: Class,
    pub op: Op,
    pub inputs: Vec<View>,
    pub results: Vec<View>,
}

/// What decides among variants. There is one of these, for the device in use. An earlier device borrows its winners.
#[derive(Default)]
pub struct Choices {
    /// Changes whenever a call may be lowered differently from before. Caches of lowered calls have it in their keys.
    pub generation: u32,
    /// Every call gets its default, and sums are added in a fixed order.
    pub is_deterministic: bool,
    /// A variant that does every call that it can.
    pub forced: Option<String>,
    /// Pairs of a class and a variant.
    pub winners: Vec<(String, String)>,
    /// The variant of each call that has been lowered since this was last emptied, without repeats.
    pub used: Vec<&'static str>,
    pub waiting: Vec<Contest>,
    /// The classes that have entered a contest.
    pub entered: Vec<String>,
}

thread_local! {
    static CHOICES: RefCell<Choices> = RefCell::default();
}

pub fn with_choices<T>(action: impl FnOnce(&mut Choices) -> T) -> T {
    CHOICES.with_borrow_mut(action)
}

impl DispatchList {
    /// The variant for a call. `cost` gives an estimate in any unit, or `None` if a variant cannot do the call. At least
    /// one variant that every adapter runs must be able to.
    pub(crate) fn choose<V: Variant>(
        &mut self,
        family: &Family<V>,
        class: Arguments,
        work: f64,
        cost: &dyn Fn(&V) -> Option<f64>,
    ) -> V {
        let mut offers = Vec::new();
        for (at, (name, variant)) in family.iter().enumerate().filter(|(_, entry)| entry.1.runs_on(&self.adapter)) {
            offers.extend(cost(variant).map(|cost| (cost, *name, at)));
        }
        family[self.choose_among(&offers, class.to_string(), work)].1
    }

    /// `offers` has the cost, the name and the number of each variant that can do a call. Returns one of the numbers.
    fn choose_among(&mut self, offers: &[(f64, &'static str, usize)], class: String, work: f64) -> usize {
        let mut ranked: Vec<(f64, &str, usize)> = Vec::new();
        for &offer in offers {
            ranked.insert(ranked.partition_point(|other| other.0 <= offer.0), offer);
        }
        let named = |name: &str| ranked.iter().find(|offer| offer.1 == name);
        let &(_, name, at) = with_choices(|choices| {
            if let Some(offer) = choices.forced.as_deref().and_then(named) {
                return offer;
            }
            if choices.is_deterministic {
                return &ranked[0];
            }
            let mut winners = self.on_trial.iter().chain(&choices.winners);
            if let Some((_, winner)) = winners.find(|(known, _)| *known == class) {
                return named(winner).unwrap_or(&ranked[0]);
            }
            let promising = ranked.iter().take(MAX_ENTRANTS).filter(|offer| offer.0 / MAX_HANDICAP <= ranked[0].0);
            let entrants: Vec<_> = promising.map(|offer| offer.1).collect();
            // A software adapter's variants were measured by hand, and contests would take its user's CPU time.
            if entrants.len() > 1 && work >= LEAST_WORK && !self.adapter.software {
                self.untuned.push(Class { name: class, entrants, work });
            }
            &ranked[0]
        });
        if self.on_trial.is_none() {
            with_choices(|choices| {
                choices.used.retain(|&other| other != name);
                choices.used.push(name);
            });
        }
        at
    }

    /// Enters the classes of the call that has just been lowered in contests, unless they have been before.
    pub(crate) fn enter_contests(&mut self, op: &Op, inputs: &[View], results: &[View]) {
        let is_repeatable = self.supported && self.on_trial.is_none();
        for class in self.untuned.drain(..).filter(|_| is_repeatable) {
            with_choices(|choices| {
                if choices.entered.len() < MAX_CONTESTS && !choices.entered.contains(&class.name) {
                    choices.entered.push(class.name.clone());
                    let (op, inputs, results) = (op.clone(), inputs.to_vec(), results.to_vec());
                    choices.waiting.push(Contest { class, op, inputs, results });
                }
            });
        }
    }
}

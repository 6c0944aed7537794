//! Limits on depth, model calls, tokens and cost, for the whole tree and for one delegation.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{Gate, Halt};
use crate::{
    event::{Body, CallId, Cause, Decision, Held, RunId, Stage, Usage},
    scenario::Limits,
};

#[derive(Clone, Copy, PartialEq)]
enum Measure {
    ModelCalls,
    Tokens,
    Cost,
    Depth,
}

impl Measure {
    fn name(self) -> &'static str {
        ["model_calls", "tokens", "cost", "depth"][self as usize]
    }
}

/// What one request costs, or is expected to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spend {
    pub tokens: u64,
    pub cost: f64,
}

impl Spend {
    pub fn of(usage: Option<Usage>, cost: Option<f64>) -> Self {
        Self { tokens: usage.unwrap_or_default().total(), cost: cost.unwrap_or_default() }
    }

    /// What a request of this many bytes is expected to use, before its real size is known.
    pub fn usual(bytes: usize, max_tokens: Option<u64>) -> Usage {
        const BYTES_PER_TOKEN: usize = 4;
        const USUAL_OUTPUT: u64 = 1024;
        Usage {
            input: (bytes / BYTES_PER_TOKEN) as u64,
            output: max_tokens.unwrap_or(USUAL_OUTPUT),
            ..Usage::default()
        }
    }
}

/// Why a request or a delegation may not go ahead.
pub enum Refusal {
    /// A delegation's own limit, which ends only that subtree.
    Limit(String),
    Halt(Halt),
}

impl From<Halt> for Refusal {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

pub struct Budget {
    /// The delegation that it limits, and the budget around it. The whole tree's has neither.
    within: Option<(String, Arc<Budget>)>,
    base_depth: u32,
    account: Mutex<Account>,
    /// Held while the operator is asked, so that parallel branches at one limit make one hold.
    asking: tokio::sync::Mutex<()>,
    exhausted: OnceLock<String>,
}

/// Each array is indexed by [`Measure`].
struct Account {
    limits: [Option<f64>; 4],
    spent: [f64; 3],
    /// The estimates of the requests in flight.
    reserved: [f64; 3],
    in_flight: u32,
}

impl Budget {
    pub fn of_tree(limits: &Limits) -> Arc<Self> {
        Self::new(limits, None, 0)
    }

    /// The budget for a child at `depth` and all below it.
    pub fn narrow(self: &Arc<Self>, tool: &str, limits: &Limits, depth: u32) -> Arc<Self> {
        if *limits == Limits::default() {
            return self.clone();
        }
        Self::new(limits, Some((tool.to_owned(), self.clone())), depth)
    }

    fn new(limits: &Limits, within: Option<(String, Arc<Self>)>, base_depth: u32) -> Arc<Self> {
        let float = |count: Option<u64>| count.map(|count| count as f64);
        let limits = [float(limits.model_calls), float(limits.tokens), limits.cost, limits.depth.map(f64::from)];
        let account = Mutex::new(Account { limits, spent: [0.0; 3], reserved: [0.0; 3], in_flight: 0 });
        Arc::new(Self { within, base_depth, account, asking: Default::default(), exhausted: OnceLock::new() })
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |budget| budget.within.as_ref().map(|(_, outer)| &**outer))
    }

    /// Whether a request's size has to be estimated.
    pub fn limits_size(&self) -> bool {
        let sizes = [Measure::Tokens, Measure::Cost];
        self.chain().any(|budget| sizes.iter().any(|&measure| budget.limit(measure).is_some()))
    }

    /// Counts a request that was replayed. A fork's limits for the whole tree cover only what it really spends.
    pub fn charge_replayed(&self, spend: Spend, whole_tree: bool) {
        for budget in self.chain().filter(|budget| whole_tree || budget.within.is_some()) {
            add(&mut budget.account.lock().spent, [1.0, spend.tokens as f64, spend.cost]);
        }
    }

    fn limit(&self, measure: Measure) -> Option<f64> {
        self.account.lock().limits[measure as usize]
    }

    /// The first limit that is used up, by what was spent alone or with the requests in flight.
    fn reached(&self, with_reserved: bool) -> Option<(&Self, Measure, f64)> {
        self.chain().find_map(|budget| {
            let account = budget.account.lock();
            [Measure::ModelCalls, Measure::Tokens, Measure::Cost].into_iter().find_map(|measure| {
                let at = measure as usize;
                let reserved = if with_reserved && account.in_flight > 0 { account.reserved[at] } else { 0.0 };
                let limit = account.limits[at].filter(|&limit| account.spent[at] + reserved >= limit)?;
                Some((budget, measure, limit))
            })
        })
    }
}

fn add(sums: &mut [f64; 3], amounts: [f64; 3]) {
    sums.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += amount);
}

/// Room for one request. Unless it is settled, its estimate is charged: unknown usage is not free.
pub struct Reservation<'a> {
    gate: &'a Gate,
    budget: &'a Budget,
    estimate: Spend,
    actual: Spend,
}

impl Reservation<'_> {
    pub fn settle(mut self, actual: Spend) {
        self.actual = actual;
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        for budget in self.budget.chain() {
            let mut account = budget.account.lock();
            account.in_flight -= 1;
            add(&mut account.reserved, [0.0, -(self.estimate.tokens as f64), -self.estimate.cost]);
            add(&mut account.spent, [0.0, self.actual.tokens as f64, self.actual.cost]);
        }
        self.gate.settled.notify_waiters();
    }
}

impl Gate {
    /// Waits until a request fits every budget around it. While those in flight might use up the rest it waits for
    /// them, so parallel children cannot each spend the remainder.
    pub async fn admit<'a>(
        &'a self,
        run: RunId,
        budget: &'a Budget,
        estimate: Spend,
    ) -> Result<Reservation<'a>, Refusal> {
        loop {
            let settled = self.settled.notified();
            self.check()?;
            if let Some(reason) = budget.chain().find_map(|budget| budget.exhausted.get()) {
                return Err(Refusal::Limit(reason.clone()));
            } else if let Some((budget, measure, limit)) = budget.reached(false) {
                self.ask_to_raise(run, None, budget, measure, limit).await?;
            } else if self.reserve(budget, estimate) {
                return Ok(Reservation { gate: self, budget, estimate, actual: estimate });
            } else {
                settled.await;
            }
        }
    }

    fn reserve(&self, budget: &Budget, estimate: Spend) -> bool {
        let _alone = self.state.lock();
        let fits = budget.reached(true).is_none();
        for budget in budget.chain().filter(|_| fits) {
            let mut account = budget.account.lock();
            account.in_flight += 1;
            add(&mut account.spent, [1.0, 0.0, 0.0]);
            add(&mut account.reserved, [0.0, estimate.tokens as f64, estimate.cost]);
        }
        fits
    }

    /// Waits until a child at `depth` is allowed.
    pub async fn descend(&self, run: RunId, call: CallId, budget: &Budget, depth: u32) -> Result<(), Refusal> {
        for budget in budget.chain() {
            let below = f64::from(depth - budget.base_depth);
            while let Some(limit) = budget.limit(Measure::Depth).filter(|&limit| below > limit) {
                self.ask_to_raise(run, Some(call), budget, Measure::Depth, limit).await?;
            }
        }
        Ok(())
    }

    async fn ask_to_raise(
        &self,
        run: RunId,
        call: Option<CallId>,
        budget: &Budget,
        measure: Measure,
        limit: f64,
    ) -> Result<(), Refusal> {
        let _asking = budget.asking.lock().await;
        self.check()?;
        if let Some(reason) = budget.exhausted.get() {
            return Err(Refusal::Limit(reason.clone()));
        } else if budget.limit(measure) != Some(limit) {
            return Ok(());
        }
        let rule = format!("{} = {limit}", measure.name());
        let owner = budget.within.as_ref().map_or("the whole tree", |(tool, _)| tool);
        let reason = format!("reached the limit {rule} of {owner}");
        let held = Held { rule: Some(rule), limit: Some(limit), ..self.held(run, Stage::Limit, Cause::Limit, None) };
        if let Some(Decision::Raise { limit }) = self.wait(run, call, held, Body::text(&reason), None).await? {
            budget.account.lock().limits[measure as usize] = Some(limit);
            self.settled.notify_waiters();
            Ok(())
        } else if budget.within.is_some() {
            self.warn(run, call, reason.clone());
            Err(Refusal::Limit(budget.exhausted.get_or_init(|| reason).clone()))
        } else {
            Err(self.halt(Halt::Limit(reason)).into())
        }
    }
}

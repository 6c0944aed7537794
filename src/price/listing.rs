//! Reads rates out of genai-prices. The build script uses this too, so it knows nothing else of the crate.

use std::time::SystemTime;

use genai_prices::{Calculator, PriceRequest, UsageKey};

pub const MILLION: f64 = 1e6;
/// Stand for the date at the end of a model's name.
pub const ANY_DATE: [&str; 2] = ["-20991231", "-2099-12-31"];

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

/// US dollars per million tokens, and per request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tier {
    pub from: u64,
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub request: f64,
}

/// A model that the table knows. The table shows no rates, so they are worked out from what sample requests cost.
pub struct Listing<'a> {
    pub provider: Option<&'a str>,
    pub model: &'a str,
    /// Prices change on set dates.
    pub at: SystemTime,
}

impl<'a> Listing<'a> {
    const LONGEST_PROMPT: u64 = 1 << 24;

    pub fn find(name: &'a str, at: SystemTime) -> Option<Self> {
        let listed = name.split_once('/').map(|(provider, model)| Self {
            provider: Some(provider.strip_suffix("-responses").unwrap_or(provider)),
            model,
            at,
        });
        // A gateway that the table does not know is taken to charge the maker's price.
        let bare = Self { provider: None, model: name.rsplit('/').next()?, at };
        listed.into_iter().chain([bare]).find(|listing| listing.calculate(&Usage::default()).is_some())
    }

    pub fn calculate(&self, usage: &Usage) -> Option<genai_prices::PriceCalculation> {
        let mut tokens = genai_prices::Usage::new();
        tokens.insert(UsageKey::INPUT_TOKENS, usage.input as f64);
        tokens.insert(UsageKey::OUTPUT_TOKENS, usage.output as f64);
        tokens.insert(UsageKey::CACHE_READ_TOKENS, usage.cache_read as f64);
        tokens.insert(UsageKey::CACHE_WRITE_TOKENS, usage.cache_write as f64);
        let mut request = PriceRequest::new(self.model, &tokens);
        (request.provider_id, request.timestamp) = (self.provider, Some(self.at));
        Calculator::bundled().calculate(&request).ok()
    }

    /// Empty if the table lists the model without a price.
    pub fn tiers(&self) -> Vec<Tier> {
        let mut tiers = Vec::from_iter(self.tier(1).map(|tier| Tier { from: 0, ..tier }));
        while let Some(next) = tiers.last().and_then(|last| self.tier_after(last)) {
            tiers.push(next);
        }
        tiers
    }

    /// The rates for a prompt of this size.
    fn tier(&self, input: u64) -> Option<Tier> {
        let cost = |usage| self.calculate(&usage).map(|cost| cost.total_price);
        let per_million = |dollars: f64, tokens: u64| (dollars / tokens as f64 * MILLION * 1e6).round() / 1e6;
        let prompt = Usage { input, ..Usage::default() };
        let (request, fresh) = (cost(Usage::default())?, cost(prompt)?);
        Some(Tier {
            from: input,
            input: per_million(fresh - request, input),
            output: per_million(cost(Usage { output: 1000, ..prompt })? - fresh, 1000),
            cache_read: per_million(cost(Usage { cache_read: input, ..prompt })? - request, input),
            cache_write: per_million(cost(Usage { cache_write: input, ..prompt })? - request, input),
            request,
        })
    }

    /// Bisects for the smallest prompt that has other rates.
    fn tier_after(&self, last: &Tier) -> Option<Tier> {
        let other = |input| self.tier(input).filter(|tier| Tier { from: last.from, ..*tier } != *last);
        let (mut same, mut next) = (last.from.max(1), other(Self::LONGEST_PROMPT)?);
        while next.from - same > 1 {
            let middle = same.midpoint(next.from);
            match other(middle) {
                Some(tier) => next = tier,
                None => same = middle,
            }
        }
        Some(next)
    }

    pub fn window(&self) -> Option<u64> {
        let found = self.calculate(&Usage::default())?;
        let (own, others): (Vec<_>, _) = Calculator::bundled().providers().partition(|it| it.id() == found.provider_id);
        let models = own.into_iter().chain(others).flat_map(|provider| provider.models());
        models.filter(|model| model.id() == found.model_id).find_map(|model| model.context_window())
    }
}

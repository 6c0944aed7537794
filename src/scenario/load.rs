//! From a file to a resolved scenario.

use std::{
    num::NonZero,
    path::{self, Path},
};

use anyhow::{Context, Result, ensure};

use super::{
    Limits, ModelPrice, Scenario,
    agents::Loader,
    file, providers, servers,
    source::{Place, Source, choices},
};

impl Scenario {
    /// Reads and validates a scenario, without reading any variable. A folder stands for its `scenario.toml`.
    /// `model` replaces every agent's.
    pub fn load(path: impl AsRef<Path>, model: Option<&str>) -> Result<Self> {
        let path = path.as_ref();
        let path = &if path.is_dir() { path.join("scenario.toml") } else { path.into() };
        let source = Source::read(path)?;
        let file = path::absolute(path).context("cannot find the current folder")?;
        ensure!(file.to_str().is_some(), "the path {} is not UTF-8, so a recording could not hold it", file.display());
        let folder = file.parent().unwrap_or(&file).to_owned();
        // In `trip/scenario.toml`, the folder has the telling name.
        let name = file.file_stem().filter(|stem| *stem != "scenario").or(folder.file_name());
        let title = name.unwrap_or_default().to_string_lossy().into();
        Self { title, file: Some(file), folder, ..Self::default() }.resolve(&source, model)
    }

    /// The built-in trip, which needs no key and no file.
    pub fn demo() -> Self {
        let source = Source::new("demo.toml", include_str!("../../scenarios/demo.toml"));
        Self::default().resolve(&source, None).expect("the demo is a valid scenario")
    }

    pub(super) fn resolve(mut self, source: &Source, model: Option<&str>) -> Result<Self> {
        let (file, top) = (source.parse::<file::Scenario>()?, source.top());
        self.title = file.title.unwrap_or(self.title);
        self.root = file.root;
        self.prompt = file.prompt;
        self.limits = Limits::from(file.limits.unwrap_or_default()).or_defaults();
        self.providers = providers::resolve(file.providers, &top.at("providers"))?;
        self.servers = servers::resolve(file.servers, file.mcp_config.as_deref(), &self.folder, &top)?;
        self.apart = file.apart;
        self.check_apart(&top.at("apart"))?;
        for (name, price) in file.prices {
            self.check_model(&name, &top.at("prices").at(&name))?;
            self.prices.insert(name, price.into());
        }
        if let Some(default) = &file.model {
            self.check_model(default, &top.at("model"))?;
        }
        Loader::new(&mut self, file.model, model.is_some()).load(file.agents, file.tools, &top)?;
        if let Some(model) = model {
            self.set_model(model)?;
        }
        // An mcpServers file may hold many more servers, and their secrets are no business of this scenario.
        let used: Vec<_> = self.used_servers().into_keys().cloned().collect();
        self.servers.retain(|name, _| used.contains(name));
        Ok(self)
    }

    fn check_apart(&self, place: &Place) -> Result<()> {
        for (n, group) in self.apart.iter().enumerate() {
            if let Some((m, name)) = group.iter().enumerate().find(|(_, name)| !self.servers.contains_key(*name)) {
                let help = choices(name, self.servers.keys().map(|name| &**name));
                return Err(place.at(n).at(m).error(format!("there is no server `{name}`"), help));
            }
            if group.iter().all(|name| *name == group[0]) {
                let help = r#"write apart = [["weather", "booking"]]"#;
                return Err(place.at(n).error("it takes two servers to keep apart", help));
            }
        }
        Ok(())
    }
}

impl Limits {
    fn or_defaults(self) -> Self {
        Self {
            depth: self.depth.or(Some(8)),
            model_calls: self.model_calls.or(Some(500)),
            concurrency: self.concurrency.or(Some(16)),
            ..self
        }
    }
}

impl From<file::Limits> for Limits {
    fn from(limits: file::Limits) -> Self {
        Self {
            depth: limits.depth,
            model_calls: limits.model_calls.map(NonZero::get),
            tokens: limits.tokens.map(NonZero::get),
            cost: limits.cost.map(|cost| cost.0),
            concurrency: limits.concurrency.map(|most| most.get().into()),
        }
    }
}

impl From<file::Price> for ModelPrice {
    fn from(price: file::Price) -> Self {
        Self {
            input: price.input.0,
            output: price.output.0,
            cache_read: price.cache_read.map(|price| price.0),
            cache_write: price.cache_write.map(|price| price.0),
            context: price.context.map(NonZero::get),
        }
    }
}

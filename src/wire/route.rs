//! Where each protocol's requests go.

use crate::event::Protocol;

/// What a request's path says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub protocol: Protocol,
    /// Gemini's model, or an Azure deployment.
    pub model: Option<String>,
    /// Gemini is asked to stream.
    pub streams: bool,
}

impl Route {
    /// Goes by the end of the path, since prefixes and versions differ. `path` has no query.
    pub fn read(path: &str) -> Option<Self> {
        let path = path.trim_end_matches('/');
        let last = path.rsplit('/').next()?;
        if let Some((model, verb @ ("generateContent" | "streamGenerateContent"))) = last.rsplit_once(':') {
            let streams = verb == "streamGenerateContent";
            return Some(Self { protocol: Protocol::Gemini, model: Some(model.to_owned()), streams });
        }
        let protocol = match last {
            "completions" if path.ends_with("/chat/completions") => Protocol::Chat,
            "responses" => Protocol::Responses,
            "messages" if !path.contains("/threads/") => Protocol::Anthropic,
            _ => return None,
        };
        let deployment = path.split_once("/deployments/").and_then(|(_, rest)| rest.split('/').next());
        Some(Self { protocol, model: deployment.map(str::to_owned), streams: false })
    }

    /// What to add to the path of a base URL, which has `/v1` for OpenAI and usually no version for the others.
    pub fn suffix(protocol: Protocol, base_path: &str, model: &str) -> String {
        let last = base_path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let version = |usual| if last.starts_with("v1") { "" } else { usual };
        match protocol {
            Protocol::Chat => "/chat/completions".into(),
            Protocol::Responses => "/responses".into(),
            Protocol::Anthropic => format!("{}/messages", version("/v1")),
            Protocol::Gemini => {
                format!("{}/models/{}:streamGenerateContent", version("/v1beta"), model.trim_start_matches("models/"))
            }
        }
    }
}

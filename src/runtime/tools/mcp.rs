//! Calls to an MCP server.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;
use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, CallToolResult, ContentBlock, JsonObject, ResourceContents},
    transport::streamable_http_client::StreamableHttpError,
};
use serde_json::Number;

use super::{
    UNCERTAIN,
    server::{Connection, gist},
};
use crate::{
    event::{Json, Status},
    text::one_line,
};

pub async fn call(connection: &Connection, tool: &str, arguments: &Json, timeout: Duration) -> (Status, String) {
    let server = format!("the server `{}`", connection.name);
    let params = match exact(arguments) {
        Ok(arguments) => CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments),
        Err(problem) => return (Status::Failed, format!("the call was not sent: {problem}")),
    };
    if connection.client.is_transport_closed() {
        return (Status::Failed, format!("the call was not sent: {server} has ended{}", connection.ending().await));
    }
    match tokio::time::timeout(timeout, connection.client.call_tool(params)).await {
        Ok(Ok(result)) if result.is_error == Some(true) => (Status::Failed, text_of(result)),
        Ok(Ok(result)) => (Status::Done, text_of(result)),
        Ok(Err(ServiceError::McpError(error))) => (Status::Failed, format!("{server} said: {}", error.message)),
        Ok(Err(ServiceError::ResponseTooLarge { max_line_length: most })) => {
            (Status::Unknown, format!("{server} answered with more than {} MB. {UNCERTAIN}", most >> 20))
        }
        Ok(Err(ServiceError::TransportClosed)) => {
            (Status::Unknown, format!("{UNCERTAIN} During the call, {server} ended{}", connection.ending().await))
        }
        Ok(Err(error)) => match not_sent(&error) {
            Some(cause) => (Status::Failed, format!("the call was not sent to {server}: {cause}")),
            None => {
                (Status::Unknown, format!("{server} gave no usable answer: {}. {UNCERTAIN}", gist(&error.to_string())))
            }
        },
        Err(_) => {
            (Status::TimedOut, format!("{server} did not answer within {} s. {UNCERTAIN}", timeout.as_secs_f64()))
        }
    }
}

/// The cause, if the call certainly had no effect.
fn not_sent(error: &ServiceError) -> Option<&'static str> {
    let ServiceError::TransportSend(failure) = error else { return None };
    match failure.error.downcast_ref::<StreamableHttpError<reqwest::Error>>()? {
        StreamableHttpError::Client(error) if error.is_connect() => Some("it cannot be reached"),
        _ => error.auth_challenge().map(|_| "it refuses the credentials"),
    }
}

/// Parses the arguments for rmcp, unless that would change a number.
fn exact(arguments: &Json) -> Result<JsonObject, String> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("a valid pattern"));
    let tokens = TOKEN.find_iter(arguments.as_str()).map(|token| token.as_str());
    match tokens.filter(|token| !token.starts_with('"')).find(|number| !survives(number)) {
        Some(number) => Err(format!("the number {} would be rounded; pass it as a string", one_line(number, 60))),
        None => arguments.read().map_err(|error| error.to_string()),
    }
}

fn survives(written: &str) -> bool {
    fn digits(number: &str) -> String {
        let mantissa = number.chars().take_while(|c| !"eE".contains(*c));
        mantissa.filter(char::is_ascii_digit).collect::<String>().trim_matches('0').into()
    }
    written.parse::<Number>().is_ok_and(|number| {
        let still_whole = written.contains(['.', 'e', 'E']) || !number.is_f64();
        still_whole && digits(&number.to_string()) == digits(written)
    })
}

/// A result holds its value twice, and the model needs it once.
fn text_of(result: CallToolResult) -> String {
    if let (true, Some(value)) = (result.content.is_empty(), &result.structured_content) {
        return value.to_string();
    }
    let text = |block| match block {
        ContentBlock::Text(content) => content.text,
        ContentBlock::Image(image) => format!("[an image of type {}, left out]", image.mime_type),
        ContentBlock::Audio(audio) => format!("[audio of type {}, left out]", audio.mime_type),
        ContentBlock::ResourceLink(link) => format!("[a link to {}]", link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            _ => "[a binary resource, left out]".into(),
        },
        _ => "[content of an unknown type, left out]".into(),
    };
    result.content.into_iter().map(text).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_gets_through_whole_or_not_at_all() {
        let exact = |value: &str| exact(&Json::parse(&format!(r#"{{"n": {value}}}"#)).unwrap());
        for kept in ["18446744073709551615", "-9007199254740993", "0.1", "1.10", "2.5e-7", r#""\"1e999""#] {
            assert!(exact(kept).is_ok(), "{kept}");
        }
        for rounded in ["100000000000000000000", "[0.12345678901234567890123]", "1e-999", "1e999"] {
            assert!(exact(rounded).unwrap_err().contains("would be rounded"), "{rounded}");
        }
    }
}

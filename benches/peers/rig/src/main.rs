//! The benchmark's survey on rig, with every agent streamed over Chat Completions.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use rig::{
    message::ToolName,
    prelude::*,
    providers::openai::OpenAI,
    rig_tool,
    tool::{DynamicTool, ToolExecutionError, ToolOutput},
};

#[rig_tool(description = "Gets the weather in a town.")]
fn weather(town: String) -> Result<String, ToolExecutionError> {
    Ok(format!("{town}: 29 C and sunny."))
}

async fn answer(agent: &Agent, task: &str) -> Result<String> {
    let mut stream = agent.prompt(task).max_turns(1000).tool_concurrency(25).stream();
    while let Some(item) = stream.next().await {
        if let MultiTurnStreamItem::FinalResponse(response) = item? {
            return Ok(response.output());
        }
    }
    bail!("no answer")
}

#[tokio::main]
async fn main() -> Result<()> {
    std::env::var("OPENAI_BASE_URL").context("the benchmark sets OPENAI_BASE_URL")?;
    let client = OpenAI::from_env()?;
    let agent = |instructions| AgentBuilder::new(client.chat("gpt-4o-mini")).preamble(instructions);
    let scout = Arc::new(agent("You are the scout.").tool(Weather).build());
    let schema =
        serde_json::json!({"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]});
    let delegate = DynamicTool::new(ToolName::new("scout")?, "Reports on a town.", schema, move |arguments| {
        let scout = scout.clone();
        Box::pin(async move {
            let report = answer(&scout, arguments["input"].as_str().unwrap_or_default()).await;
            report.map(ToolOutput::text).map_err(|error| ToolExecutionError::other(error.to_string()))
        })
    });
    let manager = agent("You are the manager.").dynamic_tool(delegate).build();
    println!("{}", answer(&manager, &std::env::args().nth(1).context("no task")?).await?);
    Ok(())
}

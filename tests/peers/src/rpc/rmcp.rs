use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::{TokioChildProcess, stdio_pipes};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use super::{TEXT, rate, server};

struct Echo;

impl ServerHandler for Echo {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = call.arguments.unwrap();
        Ok(CallToolResult::success(vec![ContentBlock::text(arguments["text"].as_str().unwrap())]).into())
    }
}

pub async fn over_stdio(runtime: &str, in_flight: usize) -> f64 {
    let child = TokioChildProcess::new(tokio::process::Command::from(server("rmcp", runtime))).unwrap();
    let client = ().serve(child).await.unwrap();
    let call = async || {
        let arguments = [("text".into(), TEXT.into())].into_iter().collect();
        let result = client.call_tool(CallToolRequestParams::new("echo").with_arguments(arguments)).await.unwrap();
        result.content[0].as_text().unwrap().text.clone()
    };
    let rate = rate(in_flight, call).await;
    client.cancel().await.unwrap();
    rate
}

pub async fn serve() {
    Echo.serve(stdio_pipes()).await.unwrap().waiting().await.unwrap();
}

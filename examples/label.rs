//! A webhook that labels each object with its namespace.

use hooktrim::{BoxError, Request, Response, Webhook};

async fn label(mut request: Request) -> Result<Response, BoxError> {
    if let Some(object) = &mut request.object {
        object.set("/metadata/labels/namespace", &request.namespace)?;
    }
    Ok(request.allow())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    Ok(Webhook::from_env()?.route("/label", label).serve().await?)
}

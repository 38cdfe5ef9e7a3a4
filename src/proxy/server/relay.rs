//! Copies a TCP connection to the webhook and back, with its TLS unopened.

use std::io;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncWriteExt, copy};
use tokio::net::TcpStream;

/// Returns when the webhook has closed. There is no timeout: a relay cannot tell whether a request
/// is in flight, and the API server does not repeat one that was cut.
pub(super) async fn relay(mut client: TcpStream, mut webhook: TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    webhook.set_nodelay(true)?;
    // The webhook's own keepalives reach only this process, and would never find a client dead.
    SockRef::from(&client).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;

    let (mut from_client, mut to_client) = client.split();
    let (mut from_webhook, mut to_webhook) = webhook.split();
    // `copy_bidirectional` stops at a failed write, and would lose the reply of a webhook that
    // answers and closes without reading the whole request.
    let requests = async {
        let _ = copy(&mut from_client, &mut to_webhook).await;
        let _ = to_webhook.shutdown().await;
        std::future::pending().await
    };
    tokio::select! {
        replies = copy(&mut from_webhook, &mut to_client) => replies.map(drop),
        never = requests => never,
    }
}

/// As in Go's servers.
const KEEPALIVE: Duration = Duration::from_secs(15);

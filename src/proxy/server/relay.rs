//! Copies a TCP connection to the webhook and back, with its TLS unopened.

use std::io;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
use tokio::net::TcpStream;

/// Returns when the webhook has closed. There is no timeout: a relay cannot tell whether a request
/// is in flight, and the API server does not repeat one that was cut.
///
/// `sent` has been read from the client already. `on_request` is told the length of all that follows.
pub(super) async fn relay(
    mut client: TcpStream,
    sent: &[u8],
    mut webhook: TcpStream,
    mut on_request: impl FnMut(usize),
) -> io::Result<()> {
    client.set_nodelay(true)?;
    webhook.set_nodelay(true)?;
    // The webhook's own keepalives reach only this process, and would never find a client dead.
    SockRef::from(&client).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    webhook.write_all(sent).await?;

    let (mut from_client, mut to_client) = client.split();
    let (mut from_webhook, mut to_webhook) = webhook.split();
    // `copy_bidirectional` stops at a failed write, and would lose the reply of a webhook that
    // answers and closes without reading the whole request.
    let requests = async {
        let mut buffer = vec![0; 8 << 10];
        while let Ok(length @ 1..) = from_client.read(&mut buffer).await
            && to_webhook.write_all(&buffer[..length]).await.is_ok()
        {
            on_request(length);
        }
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

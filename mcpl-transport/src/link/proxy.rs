//! Opens the TCP connection under a WebSocket, through the proxy that the environment names.

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::http::Uri;
use tower_service::Service;

use super::address::{is_loopback, root_cause};

/// `wss://` takes the proxy for `https://`, and `ws://` that for `http://`. Loopback is never reached through one.
pub(super) async fn connect(address: &Uri, proxies: &Matcher) -> Result<TcpStream, String> {
    let scheme = if address.scheme_str() == Some("wss") { "https" } else { "http" };
    let authority = address.authority().ok_or("it has no host")?.clone();
    let target = Uri::builder().scheme(scheme).authority(authority).path_and_query("/").build();
    let target = target.map_err(|error| error.to_string())?;
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    let stream = match proxy_for(&target, proxies) {
        None => connector.call(target).await.map_err(|error| root_cause(&error))?,
        Some(proxy) => {
            let name = proxy.uri();
            if name.scheme_str() != Some("http") {
                return Err(format!("the proxy {name} is not an http:// one, and NO_PROXY does not name this server"));
            }
            let mut tunnel = Tunnel::new(name.clone(), connector);
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            tunnel.call(target).await.map_err(|error| format!("the proxy {name} failed: {}", root_cause(&error)))?
        }
    };
    Ok(stream.into_inner())
}

fn proxy_for(target: &Uri, proxies: &Matcher) -> Option<Intercept> {
    proxies.intercept(target).filter(|_| !target.host().is_some_and(is_loopback))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    /// Dials through a proxy that gives `answer`, and returns what that proxy was asked.
    async fn dial_through_proxy(answer: &str) -> (String, Result<TcpStream, String>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxies =
            Matcher::builder().https(format!("http://ann:pw@{}", listener.local_addr().unwrap())).build_lossy();
        let proxy = async {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut asked = String::new();
            while !asked.ends_with("\r\n\r\n") {
                stream.read_line(&mut asked).await.unwrap();
            }
            stream.write_all(answer.as_bytes()).await.unwrap();
            asked
        };
        let address = Uri::from_static("wss://chat.invalid/mcpl?token=hidden");
        tokio::join!(proxy, connect(&address, &proxies))
    }

    #[tokio::test]
    async fn a_proxy_gets_its_own_credentials_and_only_the_host_and_port() {
        let (asked, stream) = dial_through_proxy("HTTP/1.1 200 OK\r\n\r\n").await;
        assert!(asked.starts_with("CONNECT chat.invalid:443 "), "{asked}");
        assert!(asked.contains("Basic YW5uOnB3") && !asked.contains("hidden"), "{asked}");
        assert_eq!(stream.unwrap().read(&mut [0]).await.unwrap(), 0);
    }

    #[tokio::test]
    async fn a_refusal_names_the_proxy_without_its_password() {
        let error = dial_through_proxy("HTTP/1.1 407 No\r\n\r\n").await.1.unwrap_err();
        assert!(error.starts_with("the proxy http://127.0.0.1:") && error.contains("authorization"), "{error}");
    }

    #[test]
    fn loopback_and_excepted_hosts_are_dialled_directly() {
        let proxies = Matcher::builder().all("http://127.0.0.1:1").no("near.invalid").build_lossy();
        let is_proxied = |target| proxy_for(&Uri::from_static(target), &proxies).is_some();
        assert!(is_proxied("http://far.invalid/"));
        for target in ["http://near.invalid/", "http://localhost/", "https://127.0.0.2/", "http://[::1]:9/"] {
            assert!(!is_proxied(target), "{target}");
        }
    }
}

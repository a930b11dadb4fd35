//! Requests to the metrics port. A response must be as long as it says, a long request must get
//! a response, and only a request for `/metrics` may make the node gather its counters.

use fanwire::MetricsServer;

const PAGE: &str = "fanwire_up 1\n";

pub fn seeds() -> Vec<Vec<u8>> {
    let long = format!("GET /metrics HTTP/1.1\r\nCookie: {}", "c".repeat(8200));
    let requests = [
        "GET /metrics?a=b HTTP/1.1\r\nHost: a\r\n\r\n",
        "HEAD /metrics HTTP/1.0\n\n",
        "PUT / x\n\n",
        &long,
    ];
    requests.map(Vec::from).into()
}

pub fn run(input: &[u8]) -> bool {
    let mut is_scraped = false;
    let response = MetricsServer::response(input, &mut || {
        is_scraped = true;
        Some(PAGE.into())
    });
    let Some(response) = response else {
        assert!(input.len() <= 8192 && !is_scraped, "it waits for more");
        return false;
    };
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    assert_eq!(head.starts_with("HTTP/1.1 200 "), is_scraped);
    assert!(
        !is_scraped || input.starts_with(b"GET /metrics") || input.starts_with(b"HEAD /metrics")
    );
    let states_length = head.contains(&format!("\r\nContent-Length: {}\r\n", body.len()));
    assert!(states_length || (body.is_empty() && input.starts_with(b"HEAD")), "{response}");
    is_scraped
}

fn main() -> fanwire::Result<()> {
    let node = fanwire::Node::new()?;
    let mut prices = node.subscribe("prices.**")?;
    node.publisher("prices.AAPL")?.publish(b"323.87")?;
    node.close();
    while let Ok(event) = prices.recv() {
        println!("{event:?}");
    }
    Ok(())
}

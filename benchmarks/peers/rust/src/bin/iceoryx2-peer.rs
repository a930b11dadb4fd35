//! Round trips through iceoryx2, whose subscribers are always polled.

use iceoryx2::prelude::*;
use rust_peers::round_trip::{check, ping, pong};
use rust_peers::{Options, Result, Role, spin};

fn main() -> Result {
    let options = Options::from_arguments()?;
    let node = NodeBuilder::new().create::<ipc::Service>()?;
    let open = |name: &str| -> Result<_> {
        Ok(node.service_builder(&name.try_into()?).publish_subscribe::<[u8]>().open_or_create()?)
    };
    let (outward, inward) = (open(options.topics().0)?, open(options.topics().1)?);
    let publisher = outward.publisher_builder().initial_max_slice_len(options.size).create()?;
    let subscriber = inward.subscriber_builder().create()?;
    let send = |message: &[u8]| -> Result {
        let mut sample = publisher.loan_slice_uninit(options.size)?;
        let (written, into) = (&message[..options.written], sample.payload_mut());
        assert!(written.len() <= into.len());
        // SAFETY: the sample has room for `written`. Its other bytes are shared memory, which
        // begins as zeros.
        unsafe {
            std::ptr::copy_nonoverlapping(
                written.as_ptr(),
                into.as_mut_ptr().cast(),
                written.len(),
            );
            sample.assume_init().send()?;
        }
        Ok(())
    };
    let receive = || spin(|| Ok(subscriber.receive()?));
    if options.role == Role::Ping {
        ping(&options, |message| {
            send(message)?;
            Ok(receive()?.and_then(|echo| check(&options, &echo)))
        })
    } else {
        pong(&options, || Ok(receive()?.map(|message| send(&message)).transpose()?.is_some()))
    }
}

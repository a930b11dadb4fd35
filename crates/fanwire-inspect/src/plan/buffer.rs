//! Socket buffers: the size that outlasts a pause, and the delay of a full one.

use std::time::Duration;

use super::time_to_send;
use crate::check::Fix;

/// The range of the setting `receive-buffer`.
const SMALLEST: u64 = 64 << 10;
pub const LARGEST: u64 = 1 << 30;

/// A flow of datagrams of one size.
#[derive(Clone, Copy, Debug)]
pub struct DatagramFlow {
    /// Bits of UDP payload a second.
    pub rate: u64,
    /// Bytes of UDP payload in each datagram.
    pub datagram: u64,
}

/// What a buffer must hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Need {
    /// Rate times pause.
    pub bytes: u64,
    pub datagrams: u64,
    /// What to ask Linux for, in `SO_RCVBUF`, and to allow in `net.core.rmem_max`.
    pub setting: u64,
}

impl DatagramFlow {
    /// What one datagram takes of a Linux socket's buffer: the allocation that holds it, and its
    /// descriptor.
    pub fn charge(self) -> u64 {
        (self.datagram + 512).next_power_of_two() + 256
    }

    /// The buffer that loses nothing while its reader pauses.
    pub fn need(self, pause: Duration) -> Need {
        let bits = u128::from(self.rate).saturating_mul(pause.as_nanos());
        let bytes = u64::try_from(bits.div_ceil(8_000_000_000)).unwrap_or(u64::MAX);
        let datagrams = bytes.div_ceil(self.datagram.max(1));
        // Linux doubles the setting, but releases up to a quarter of the doubled buffer late.
        let setting = datagrams.saturating_mul(self.charge() * 2).div_ceil(3);
        let setting = setting.max(SMALLEST).checked_next_multiple_of(SMALLEST).unwrap_or(setting);
        Need { bytes, datagrams, setting }
    }

    /// The pause that a Linux socket with this setting is sure to outlast.
    pub fn pause_outlasted(self, setting: u64) -> Duration {
        let datagrams = setting.saturating_mul(3) / (2 * self.charge());
        time_to_send(datagrams.saturating_mul(self.datagram), self.rate)
    }

    /// The age of the oldest datagram in a full Linux socket with this setting.
    pub fn delay_when_full(self, setting: u64) -> Duration {
        let datagrams = setting.saturating_mul(2) / self.charge();
        time_to_send(datagrams.saturating_mul(self.datagram), self.rate)
    }
}

/// The commands that give nodes a buffer of this size.
pub fn commands(setting: u64) -> String {
    (Fix::new().comment("The cap is for all programs, so leave it if it is larger already:"))
        .sysctl("net.core.rmem_max", setting)
        .setting("receive-buffer", setting)
        .into_script()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn the_size_is_rate_times_pause_and_the_kernel_wants_more() {
        let flow = DatagramFlow { rate: 100_000_000, datagram: 1472 };
        let need = flow.need(Duration::from_millis(80));
        assert_eq!(need, Need { bytes: 1_000_000, datagrams: 680, setting: 1 << 20 });
        assert_eq!(time_to_send(need.bytes, flow.rate), Duration::from_millis(80));
    }

    #[test]
    fn a_kernel_buffer_of_200_000_bytes_holds_86_datagrams_of_1400() {
        let one_a_second = DatagramFlow { rate: 1400 * 8, datagram: 1400 };
        assert_eq!(one_a_second.delay_when_full(100_000), Duration::from_secs(86));
    }

    proptest! {
        #[test]
        fn the_proposed_setting_outlasts_the_pause(
            rate in 1u64..400_000_000_000, datagram in 1u64..65_508, micros in 1u64..10_000_000,
        ) {
            let (flow, pause) = (DatagramFlow { rate, datagram }, Duration::from_micros(micros));
            prop_assert!(flow.pause_outlasted(flow.need(pause).setting) >= pause);
        }
    }
}

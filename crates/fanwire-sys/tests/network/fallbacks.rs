use std::io;

use fanwire_sys::{Batching, ReceiveBatch};

use crate::lab::{self, *};

/// Has the kernel fail `call` with `errno` on this thread, as a container's sandbox would.
fn refuse(call: libc::c_long, errno: libc::c_int) {
    let step = |code: u32, skip, k| libc::sock_filter { code: code as u16, jt: 0, jf: skip, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, call as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | errno as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the kernel copies the program, which lives through the call.
    let result = unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) };
    assert_eq!(result, 0, "{}", io::Error::last_os_error());
}

#[test]
fn refused_segmentation_is_given_up_and_the_packets_still_arrive() {
    let lo = lab::enter();
    let mut receiver = member(&lo, Batching::Offload);
    // The refused bundle alone, first of several, and after packets that pass.
    for sizes in [&[500, 500, 500][..], &[500, 500, 600, 600], &[1, 2, 500, 500, 500, 600]] {
        let (mut sender, burst) = (open(&lo, Batching::Offload), packets(sizes));
        turn_on(&sender, libc::SO_NO_CHECK);
        send_all(&mut sender, GROUP, &burst);
        assert_eq!(sender.batching(), Batching::Mmsg);
        assert_eq!(collect(&mut receiver, 8, burst.len()), burst);
        assert_nothing_more(&mut receiver, &mut sender);
    }
}

#[test]
fn refused_sendmmsg_falls_to_single_calls() {
    let lo = lab::enter();
    let (mut receiver, burst) = (member(&lo, Batching::Mmsg), packets(&[10, 20, 20, 30]));
    for errno in [libc::ENOSYS, libc::EPERM] {
        refuse(libc::SYS_sendmmsg, errno);
        for level in [Batching::Offload, Batching::Mmsg] {
            let mut sender = open(&lo, level);
            send_all(&mut sender, GROUP, &burst);
            assert_eq!(sender.batching(), Batching::None);
            assert_eq!(collect(&mut receiver, 8, burst.len()), burst);
        }
    }
}

#[test]
fn refused_recvmmsg_falls_to_single_calls_that_still_split_bundles() {
    let lo = lab::enter();
    let (mut sender, burst) = (open(&lo, Batching::Offload), packets(&[10, 20, 20, 30]));
    for errno in [libc::ENOSYS, libc::EPERM] {
        refuse(libc::SYS_recvmmsg, errno);
        let mut idle = open(&lo, Batching::Mmsg);
        assert_eq!(idle.receive(&mut ReceiveBatch::new(8), 8).unwrap(), 0);
        assert_eq!(idle.batching(), Batching::None);

        let mut receiver = member(&lo, Batching::Offload);
        lab::send_first_burst(&mut sender, &mut receiver);
        send_all(&mut sender, GROUP, &burst);
        assert_eq!(collect(&mut receiver, 8, burst.len()), burst);
        assert_eq!(receiver.batching(), Batching::None);
    }
}

#[test]
fn a_firewalls_refusal_is_reported_and_costs_no_batching() {
    let lo = lab::enter();
    run("nft add table ip test");
    run("nft add chain ip test out { type filter hook output priority 0 ; policy drop ; }");
    for level in ALL_LEVELS {
        let mut sender = open(&lo, level);
        let sent = sender.send(Some(GROUP), &slices(&packets(&[10, 20, 20, 30])));
        assert_eq!(sent.count, 0);
        assert_eq!(sent.error.unwrap().raw_os_error(), Some(libc::EPERM));
        assert_eq!(sender.batching(), level);
    }
}

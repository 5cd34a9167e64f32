//! Tries what WASI offers, and emits what came of it.

use wasip2::cli::{environment, exit, stderr, stdin, stdout};
use wasip2::clocks::{monotonic_clock, wall_clock};
use wasip2::filesystem::preopens;
use wasip2::random::random;
use wasip2::sockets::network::{ErrorCode, IpAddressFamily, IpSocketAddress, Ipv4SocketAddress};
use wasip2::sockets::{instance_network, ip_name_lookup, tcp_create_socket, udp_create_socket};

use crate::{emit, forever};

const HOUR_NANOSECONDS: u64 = 3_600_000_000_000;

pub fn obey(word: &str, rest: &str) {
    let print = |text: &str| stdout::get_stdout().blocking_write_and_flush(text.as_bytes()).unwrap();
    let complain = || stderr::get_stderr().blocking_write_and_flush(rest.as_bytes()).unwrap();
    match word {
        "look-around" => look_around(rest.parse().unwrap()),
        "sleep" => {
            let before = monotonic_clock::now();
            monotonic_clock::subscribe_duration(HOUR_NANOSECONDS).block();
            emit(&format!("slept {} h", (monotonic_clock::now() - before) / HOUR_NANOSECONDS));
        }
        "clock" => emit(&wall_clock::now().seconds.to_string()),
        "random" => (0..2).for_each(|_| emit(&format!("{:02x?}", random::get_random_bytes(16)))),
        "print" => {
            ["one ", "line\nno ending"].into_iter().for_each(print);
            emit("printed");
        }
        "print-forever" => forever(|| print("again\n")),
        "sleep-forever" => forever(|| monotonic_clock::subscribe_duration(HOUR_NANOSECONDS).block()),
        "hoard-streams" => forever(|| std::mem::forget(stdout::get_stdout())),
        "complain-and-trap" => {
            complain();
            std::process::abort();
        }
        "exit" => exit::exit(Err(())),
        other => panic!("no behaviour is called {other}"),
    }
}

/// `port` is that of the test's listener on loopback.
fn look_around(port: u16) {
    emit(&format!("environment {:?}", environment::get_environment()));
    emit(&format!("arguments {:?}", environment::get_arguments()));
    emit(&format!("folders {}", preopens::get_directories().len()));
    emit(&format!("standard input {:?}", stdin::get_stdin().blocking_read(10).ok()));
    let network = instance_network::instance_network();
    let address = IpSocketAddress::Ipv4(Ipv4SocketAddress { port, address: (127, 0, 0, 1) });
    let tcp = tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4);
    report("tcp", tcp.and_then(|socket| socket.start_connect(&network, address)));
    report("udp", udp_create_socket::create_udp_socket(IpAddressFamily::Ipv4));
    report("names", ip_name_lookup::resolve_addresses(&network, "127.0.0.1"));
}

fn report<T>(what: &str, result: Result<T, ErrorCode>) {
    emit(&format!("{what} {}", result.map_or_else(|error| error.name(), |_| "open")));
}

//! The only ways in and out of a sandbox's network: sockets that the keeper makes inside, and passes to the supervisor.
//!
//! A socket stays in the namespace that it was made in, so no process has to relay.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use lemon_omp_protocol::network::MAX_LOCAL_SERVICES;
use lemon_omp_protocol::sandbox::{MODELS_ADDRESS, PROXY_ADDRESS};
use nix::errno::Errno;
use nix::libc;
use nix::sys::socket::{AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType};
use nix::sys::socket::{recvmsg, sendmsg, socket};

/// Every message is this byte, with some sockets.
const MESSAGE: [u8; 1] = [0];
const MAX_SOCKETS: usize = 2 + 2 * MAX_LOCAL_SERVICES;

/// Sends the listeners for models, for the proxy and for local services, which also says that the sandbox is ready.
pub(super) fn open(supervisor: &UnixStream, local_doors: &[SocketAddr]) -> io::Result<()> {
    raise_loopback()?;
    let mut listeners = vec![TcpListener::bind(MODELS_ADDRESS)?.into(), TcpListener::bind(PROXY_ADDRESS)?.into()];
    for address in local_doors {
        match TcpListener::bind(address) {
            Ok(listener) => listeners.push(listener.into()),
            // The host may have no IPv6.
            Err(_) if address.is_ipv6() => {}
            Err(error) => return Err(io::Error::other(format!("{address}, of the setting network_allow: {error}"))),
        }
    }
    send(supervisor, &listeners)
}

/// Says only that the sandbox is ready.
pub(super) fn send_none(supervisor: &UnixStream) -> io::Result<()> {
    send(supervisor, &[])
}

/// Sends a socket for IPv4, and one for IPv6 if the host has that. It fails once the supervisor has gone.
pub fn answer_request(mut supervisor: &UnixStream) -> io::Result<()> {
    supervisor.read_exact(&mut [0])?;
    let sockets: Vec<_> =
        [AddressFamily::Inet, AddressFamily::Inet6].into_iter().map_while(|family| tcp(family).ok()).collect();
    send(supervisor, &sockets)
}

/// For the supervisor. It blocks.
pub fn request_sockets(mut keeper: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    keeper.write_all(&MESSAGE)?;
    receive_sockets(keeper)
}

/// For the supervisor. It blocks.
pub fn receive_sockets(keeper: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut byte = MESSAGE;
    let mut content = [IoSliceMut::new(&mut byte)];
    let mut room = nix::cmsg_space!([RawFd; MAX_SOCKETS]);
    let message = loop {
        match recvmsg::<()>(keeper.as_raw_fd(), &mut content, Some(&mut room), MsgFlags::MSG_CMSG_CLOEXEC) {
            Err(Errno::EINTR) => {}
            received => break received?,
        }
    };
    if message.bytes == 0 {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the sandbox is gone, or could not be set up"));
    }
    let mut sockets = Vec::new();
    for part in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(descriptors) = part {
            // SAFETY: the kernel has just made these for us.
            sockets.extend(descriptors.into_iter().map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) }));
        }
    }
    Ok(sockets)
}

fn send(supervisor: &UnixStream, sockets: &[OwnedFd]) -> io::Result<()> {
    let descriptors: Vec<_> = sockets.iter().map(AsRawFd::as_raw_fd).collect();
    let rights = [ControlMessage::ScmRights(&descriptors)];
    let flags = MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT;
    sendmsg::<()>(supervisor.as_raw_fd(), &[IoSlice::new(&MESSAGE)], &rights, flags, None)?;
    Ok(())
}

fn tcp(family: AddressFamily) -> nix::Result<OwnedFd> {
    socket(family, SockType::Stream, SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK, None)
}

fn raise_loopback() -> io::Result<()> {
    let mut name = [0; libc::IFNAMSIZ];
    name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
    let flags = libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as libc::c_short };
    let request = libc::ifreq { ifr_name: name, ifr_ifru: flags };
    let any_socket = tcp(AddressFamily::Inet)?;
    // SAFETY: this request reads the name and the flags of an `ifreq`, and both are set.
    Errno::result(unsafe { libc::ioctl(any_socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })?;
    Ok(())
}

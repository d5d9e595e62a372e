//! The two ways to a daemon.

use std::io;

use lemon_omp_protocol::api::Result;
use lemon_omp_transport::{Lines, Transport};

use crate::websocket::ClientWebSocket;

pub enum ClientTransport {
    Socket(Lines),
    Network(Box<ClientWebSocket>),
}

impl ClientTransport {
    pub async fn receive(&mut self) -> Option<Result<Vec<u8>>> {
        match self {
            Self::Socket(lines) => lines.receive().await,
            Self::Network(websocket) => websocket.receive().await,
        }
    }

    pub async fn send(&mut self, frame: String) -> io::Result<()> {
        match self {
            Self::Socket(lines) => lines.send(frame).await,
            Self::Network(websocket) => websocket.send(frame).await,
        }
    }
}

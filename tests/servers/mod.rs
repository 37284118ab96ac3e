//! Starts a real Jaeger or Collector from a file in `collector-config/`, on free loopback ports.
//!
//! The binaries are named by `TOWER_REPLAY_JAEGER` and `TOWER_REPLAY_COLLECTOR`, which `.ci/with-servers` sets.

#![allow(dead_code, reason = "several test binaries each use a part")]

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tokio::net::TcpSocket;

const PORTS: [&str; 4] = ["OTLP_GRPC_PORT", "OTLP_HTTP_PORT", "QUERY_HTTP_PORT", "QUERY_GRPC_PORT"];

/// A running server. Dropping it kills it.
pub(crate) struct Server {
    command: Command,
    child: Option<Child>,
    /// Bound but not listening, which on Linux keeps each port for the server even while it is down.
    ports: [TcpSocket; 4],
    /// How many of the ports it listens on.
    listeners: usize,
    directory: TempDir,
}

/// The path of a file in `collector-config/`.
pub(crate) fn config(name: &str) -> PathBuf {
    let folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().map(|folder| folder.join("collector-config"));
    folders.map(|folder| folder.join(name)).find(|path| path.exists()).expect("no such configuration")
}

impl Server {
    pub(crate) fn jaeger() -> Self {
        Self::new("TOWER_REPLAY_JAEGER", &config("jaeger.yaml"), &[], 4)
    }

    /// `variables` must name the place that the configuration exports to.
    pub(crate) fn collector(config: &Path, variables: &[(&str, &str)]) -> Self {
        Self::new("TOWER_REPLAY_COLLECTOR", config, variables, 2)
    }

    fn new(binary: &str, config: &Path, variables: &[(&str, &str)], listeners: usize) -> Self {
        let binary = std::env::var_os(binary).unwrap_or_else(|| panic!("{binary} is not set; use .ci/with-servers"));
        let directory = TempDir::new().unwrap();
        let log = File::create(directory.path().join("log")).unwrap();
        let ports = PORTS.map(|_| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.set_reuseaddr(true).unwrap();
            socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
            socket
        });
        let mut command = Command::new(binary);
        command.args([OsStr::new("--config"), config.as_os_str()]).current_dir(&directory);
        command.env_clear().envs(variables.iter().copied()).stdout(log.try_clone().unwrap()).stderr(log);
        command
            .envs(PORTS.iter().zip(&ports).map(|(name, port)| (name, port.local_addr().unwrap().port().to_string())));
        let mut server = Self { command, child: None, ports, listeners, directory };
        server.start();
        server
    }

    /// Starts it on its ports and in its directory, and waits until it listens.
    pub(crate) fn start(&mut self) {
        self.kill();
        let child = self.child.insert(self.command.spawn().expect("the server's binary does not run"));
        let deadline = Instant::now() + Duration::from_secs(120);
        for port in &self.ports[..self.listeners] {
            while TcpStream::connect(port.local_addr().unwrap()).is_err() {
                assert!(child.try_wait().unwrap().is_none() && Instant::now() < deadline, "the server did not start");
                thread::sleep(Duration::from_millis(20));
            }
        }
    }

    /// Ends it at once, as a crash would.
    pub(crate) fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    pub(crate) fn otlp_grpc(&self) -> SocketAddr {
        self.ports[0].local_addr().unwrap()
    }

    pub(crate) fn otlp_http(&self) -> SocketAddr {
        self.ports[1].local_addr().unwrap()
    }

    /// Jaeger's HTTP API.
    pub(crate) fn query(&self) -> SocketAddr {
        self.ports[2].local_addr().unwrap()
    }

    /// Its working directory, which holds its files and its queue.
    pub(crate) fn directory(&self) -> &Path {
        self.directory.path()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let log = fs::read_to_string(self.directory().join("log")).unwrap_or_default();
            eprintln!("the log of {:?}:\n{log}", self.command.get_program());
        }
    }
}

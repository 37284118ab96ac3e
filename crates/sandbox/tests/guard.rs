//! What a guard refuses and what it leaves alone, through std's own calls.
#![cfg(interposed)]

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use tower_replay_sandbox::{Call, Guard, Target, Watcher, outside};

const LONG: Duration = Duration::from_secs(600);

#[derive(Default)]
struct Refuser(Mutex<Vec<Call>>);

impl Watcher for Refuser {
    fn allows(&self, call: &Call) -> bool {
        self.0.lock().unwrap().push(call.clone());
        false
    }
}

fn guarded<T>(work: impl FnOnce(&Guard) -> T) -> (T, Vec<Call>) {
    let refuser = Arc::new(Refuser::default());
    let result = work(&Guard::enter(refuser.clone()).unwrap());
    (result, refuser.0.lock().unwrap().clone())
}

#[track_caller]
fn refused<T>(call: impl FnOnce() -> io::Result<T>) -> Target {
    let (result, calls) = guarded(|_| call());
    assert_eq!(result.err().map(|error| error.kind()), Some(ErrorKind::PermissionDenied));
    calls[0].target.clone()
}

#[test]
fn no_file_is_created_changed_moved_or_deleted() {
    let temporary = tempfile::tempdir().unwrap();
    let root = temporary.path().canonicalize().unwrap();
    let (folder, old, new) = (root.join("folder"), root.join("folder/old"), root.join("new"));
    fs::create_dir(&folder).unwrap();
    fs::write(&old, "as it was").unwrap();
    fs::write(root.join("source"), "other").unwrap();
    let (open, before) = (OpenOptions::new().write(true).open(&old).unwrap(), fs::metadata(&old).unwrap());

    for target in [
        refused(|| fs::write(&new, "x")),
        refused(|| fs::create_dir_all(&new)),
        refused(|| fs::copy(&old, &new)),
        refused(|| fs::hard_link(&old, &new)),
        refused(|| symlink(&old, &new)),
    ] {
        assert_eq!(target, Target::File(new.clone()));
    }
    for target in [
        refused(|| OpenOptions::new().append(true).open(&old)),
        refused(|| fs::rename(&old, &new)),
        refused(|| fs::remove_file(&old)),
        refused(|| fs::remove_dir_all(&folder)),
        refused(|| fs::set_permissions(&old, Permissions::from_mode(0o777))),
        refused(|| (&open).write_all(b"x")),
        refused(|| open.write_at(b"x", 1)),
        refused(|| open.set_len(0)),
        refused(|| open.set_modified(UNIX_EPOCH)),
        refused(|| io::copy(&mut File::open(root.join("source"))?, &mut &open)),
    ] {
        assert_eq!(target, Target::File(old.clone()));
    }
    refused(|| tempfile::tempfile_in(&root));
    refused(|| tempfile::tempdir_in(&root));

    let after = fs::metadata(&old).unwrap();
    assert_eq!((after.permissions(), after.modified().unwrap()), (before.permissions(), before.modified().unwrap()));
    assert_eq!((fs::read_to_string(&old).unwrap().as_str(), fs::read_dir(&root).unwrap().count()), ("as it was", 2));
}

#[test]
fn no_program_is_started() {
    let folder = tempfile::tempdir().unwrap();
    let touch = || {
        let mut touch = Command::new("touch");
        touch.arg(folder.path().join("ran"));
        touch
    };
    assert_eq!(refused(|| touch().output()), Target::Program("touch".into()));
    // With a search path of its own, std forks.
    refused(|| touch().env("PATH", "/usr/bin:/bin").status());
    refused(|| Err::<(), _>(Command::new("false").exec()));
    assert!(!folder.path().join("ran").exists());
    assert!(touch().status().unwrap().success() && folder.path().join("ran").exists());
}

#[test]
fn nothing_is_connected_sent_or_resolved() {
    let (listener, inbox) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (tcp, udp) = (listener.local_addr().unwrap(), inbox.local_addr().unwrap());
    let (mut client, (mut server, _)) = (TcpStream::connect(tcp).unwrap(), listener.accept().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let _unix = UnixListener::bind(&path).unwrap();

    assert_eq!(refused(|| TcpStream::connect(tcp)), Target::Network(tcp.to_string()));
    assert_eq!(refused(|| client.write_all(b"x")), Target::Network(tcp.to_string()));
    assert_eq!(refused(|| client.write_vectored(&[io::IoSlice::new(b"x")])), Target::Network(tcp.to_string()));
    assert_eq!(refused(|| inbox.send_to(b"x", udp)), Target::Network(udp.to_string()));
    assert_eq!(refused(|| UnixStream::connect(&path)), Target::Network(path.display().to_string()));
    assert_eq!(refused(|| TcpListener::bind("127.0.0.1:0")), Target::Network("127.0.0.1:0".to_owned()));
    assert_eq!(refused(|| "localhost:1".to_socket_addrs()), Target::Network("localhost".to_owned()));

    drop(client);
    assert_eq!(io::read_to_string(&mut server).unwrap(), "");
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn what_changes_nothing_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("settings"), "on").unwrap();
    let (result, calls) = guarded(|_| {
        fs::create_dir_all(folder.path())?;
        fs::write("/dev/null", "x")?;
        io::stderr().write_all(b" ")?;
        let ((_reader, mut writer), (mut near, _far)) = (io::pipe()?, UnixStream::pair()?);
        writer.write_all(b"x")?;
        near.write_all(b"x")?;
        assert!(std::backtrace::Backtrace::force_capture().to_string().contains("std::"));
        fs::read_to_string(folder.path().join("settings"))
    });
    assert_eq!((result.unwrap().as_str(), calls), ("on", Vec::new()));
}

#[test]
fn an_unguarded_file_gets_the_mode_that_was_asked_for() {
    use std::os::unix::fs::OpenOptionsExt;
    let folder = tempfile::tempdir().unwrap();
    let file = OpenOptions::new().write(true).create_new(true).mode(0o500).open(folder.path().join("file")).unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o500);
}

#[test]
fn threads_inherit_the_guard_unless_they_start_outside_it() {
    let folder = tempfile::tempdir().unwrap();
    let write = || fs::write(folder.path().join("file"), "x").is_ok();
    let on_a_thread = |work: &(dyn Fn() -> bool + Sync)| thread::scope(|scope| scope.spawn(work).join().unwrap());
    let (written, _) =
        guarded(|_| [on_a_thread(&|| on_a_thread(&write)), outside(|| on_a_thread(&write)), outside(write), write()]);
    assert_eq!((written, write()), ([false, true, true, false], true));
}

#[test]
fn settling_waits_for_a_forgotten_thread_but_not_for_a_pool_which_is_then_released() {
    let folder = tempfile::tempdir().unwrap();
    let (early, late, (work, queue)) = (folder.path().join("early"), folder.path().join("late"), mpsc::channel());
    let (pool, calls) = guarded(|guard| {
        thread::spawn(move || {
            thread::sleep(Duration::from_millis(20));
            fs::write(early, "x")
        });
        let pool = thread::spawn(move || fs::write::<std::path::PathBuf, _>(queue.recv().unwrap(), "x"));
        guard.settle(LONG, LONG);
        pool
    });
    assert_eq!(calls.len(), 1);
    work.send(late).unwrap();
    pool.join().unwrap().unwrap();
}

#[test]
fn settling_does_not_wait_for_a_long_sleep() {
    let (sleeper, _) = guarded(|guard| {
        let sleeper = thread::spawn(|| thread::sleep(LONG / 2));
        guard.settle(LONG, LONG);
        sleeper
    });
    assert!(!sleeper.is_finished());
}

#[test]
fn a_thread_that_is_busy_as_the_guard_ends_is_held_through_sleeps_and_timeouts() {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    let folder = tempfile::tempdir().unwrap();
    let (write, is_over) = (|| fs::write(folder.path().join("file"), "x").is_ok(), AtomicBool::new(false));
    let busy = || {
        while !is_over.load(SeqCst) {
            std::hint::spin_loop();
        }
        let first = write();
        thread::sleep(Duration::from_millis(1));
        let after_a_sleep = write();
        thread::park_timeout(Duration::from_millis(1));
        [first, after_a_sleep, !cfg!(target_os = "macos") && write()]
    };
    thread::scope(|scope| {
        let (thread, _) = guarded(|_| scope.spawn(busy));
        is_over.store(true, SeqCst);
        assert_eq!(thread.join().unwrap(), [false; 3]);
    });
}

#[test]
fn a_pool_that_waits_with_a_timeout_is_released_when_it_is_handed_work() {
    let (folder, (work, queue)) = (tempfile::tempdir().unwrap(), mpsc::channel::<std::path::PathBuf>());
    let (pool, _) = guarded(|guard| {
        let pool = thread::spawn(move || fs::write(queue.recv_timeout(LONG).unwrap(), "x"));
        guard.settle(LONG, LONG);
        pool
    });
    work.send(folder.path().join("late")).unwrap();
    pool.join().unwrap().unwrap();
}

#[test]
fn a_hurry_wakes_only_the_threads_that_are_followed() {
    let folder = tempfile::tempdir().unwrap();
    let later = |name: &str| {
        let file = folder.path().join(name);
        thread::spawn(move || {
            (0..3).for_each(|_| thread::sleep(LONG));
            fs::write(file, "x")
        })
    };
    let (earlier, calls) = guarded(|guard| {
        let earlier = later("earlier");
        guard.follow();
        later("followed");
        thread::spawn(|| {
            loop {
                thread::sleep(LONG)
            }
        });
        guard.hurry();
        guard.settle(LONG, LONG);
        earlier
    });
    assert!(!earlier.is_finished());
    assert_eq!(
        Vec::from_iter(calls.into_iter().map(|call| call.target)),
        [Target::File(folder.path().join("followed"))]
    );
}

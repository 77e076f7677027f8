//! Runs the current test again in a process of its own, where [`folder`] tells it to play the child.

use std::{
    env,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{self, Command, Stdio},
    thread,
};

const FOLDER: &str = "DISK_TEST_CHILD_FOLDER";
/// Sets what the child says apart from what its test harness prints.
const SAYS: &str = "child says: ";

/// The folder to work in, if this process is a child.
pub(crate) fn folder() -> Option<PathBuf> {
    env::var_os(FOLDER).map(PathBuf::from)
}

pub(crate) fn say(what: impl std::fmt::Display) {
    println!("{SAYS}{what}");
}

/// It is killed when this is dropped.
pub(crate) struct Child(process::Child);

impl Child {
    /// Gives the child and the lines that it says, which end when it does.
    pub(crate) fn start(folder: &Path) -> (Self, impl Iterator<Item = String> + use<>) {
        let mut child = Command::new(env::current_exe().unwrap())
            .args([thread::current().name().expect("a test names its thread"), "--exact"])
            .arg("--nocapture")
            .env(FOLDER, folder)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        (Self(child), lines.filter_map(|line| Some(line.unwrap().split_once(SAYS)?.1.to_owned())))
    }

    /// Sends SIGKILL.
    pub(crate) fn kill(mut self) {
        assert_eq!(self.0.try_wait().unwrap(), None, "the child ended by itself");
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

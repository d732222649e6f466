//! Lists what the secret scan finds in the files named on stdin, one path a line.

use std::fs::File;
use std::io;

use sandbox_common::secrets::Scanner;
use sandbox_common::text::visible;

fn main() -> io::Result<()> {
    let scanner = Scanner::default();
    for path in io::stdin().lines() {
        let path = path?;
        for finding in scanner.scan_reader(File::open(&path)?, &path)? {
            println!("{}\t{}", finding.kind, visible(&finding.place));
        }
    }
    Ok(())
}

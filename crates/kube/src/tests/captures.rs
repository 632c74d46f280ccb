//! Prints the findings and gaps of each capture:
//! `CAPTURES='FOLDER...' cargo test -p cairn-sre-kube captures -- --ignored --nocapture`

use std::path::Path;
use std::time::Instant;
use std::{env, fs, io};

use crate::Builder;

fn read(path: &Path, builder: &mut Builder) -> io::Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| read(&entry?.path(), builder));
    }
    let text = cairn_core::text::read(fs::File::open(path)?)?;
    if crate::recognize(cairn_core::text::prefix(&text, 64 << 10)).is_some() {
        builder.read(&path.to_string_lossy(), &text);
    }
    Ok(())
}

#[test]
#[ignore = "a report on the folders that CAPTURES names"]
fn report() -> io::Result<()> {
    for folder in env::var("CAPTURES").unwrap_or_default().split_whitespace() {
        let (start, mut builder) = (Instant::now(), Builder::default());
        read(Path::new(folder), &mut builder)?;
        let cluster = builder.build();
        println!("# {folder}: {} objects in {:.2?}", cluster.objects().len(), start.elapsed());
        for finding in cluster.findings() {
            let Some(found) = finding.violation() else { continue };
            let suspect = cluster.workload_of(&finding.entity).unwrap_or(finding.entity.clone());
            let [reported, fix] =
                [&found.reported, &found.fix].map(|text| text.as_deref().unwrap_or("-"));
            let (object, statement) = (&found.setting.object, &found.statement);
            println!(
                "{:?}\t{:?}\t{}\t{object}\t{statement}\t{reported}\t{fix}",
                found.impact, found.rule, suspect.name
            );
        }
        cluster.gaps().iter().for_each(|gap| println!("Gap\t{gap}"));
    }
    Ok(())
}

//! The results of one case.

use crate::system::Sample;
use crate::turns::MATCHING;

pub(crate) fn json(case: &str, rows: &[(&str, Sample)]) {
    for (system, Sample { request_us, total_us, .. }) in rows {
        println!(r#"{{"case":"{case}","system":"{system}","request_us":{request_us:.3},"total_us":{total_us:.3}}}"#);
    }
}

pub(crate) fn table(case: &str, rows: &[(&str, Sample)]) {
    let find = |wanted: &str| rows.iter().find(|(system, _)| *system == wanted).map(|(_, sample)| *sample);
    let bare = find("uninstrumented").expect("every case has this row");
    let overhead = |sample: Sample| [sample.request_us - bare.request_us, sample.total_us - bare.total_us];
    println!("{case:30}  CPU µs a request  above uninstrumented");
    println!("{:30}   thread  process    thread  process     bytes  attributes", "");
    for &(system, sample @ Sample { request_us, total_us, bytes, attributes, .. }) in rows {
        let [thread, process] = overhead(sample);
        let count = |count: f64| if count > 0.0 { format!("{count:.0}") } else { String::new() };
        let (bytes, attributes) = (count(bytes), count(attributes));
        println!("{system:30} {request_us:8.1} {total_us:8.1}  {thread:8.1} {process:8.1} {bytes:>9} {attributes:>11}");
    }
    let best = |part: usize| MATCHING.into_iter().filter_map(find).map(|peer| overhead(peer)[part]).reduce(f64::min);
    if let (Some([thread, process]), Some(best_thread), Some(best_process)) =
        (find("tower-replay").map(overhead), best(0), best(1))
    {
        println!(
            "{:49} {:8.2} {:8.2}",
            "tower-replay ÷ the best matching peer",
            thread / best_thread,
            process / best_process
        );
    }
    println!();
}

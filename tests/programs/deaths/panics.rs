// panics HOW: panics, which aborts under -C panic=abort.
#[inline(never)]
fn read_port(text: &str) -> u16 {
    text.parse().expect("the port is no number")
}

#[inline(never)]
fn pick_shard<T: Copy>(shards: &[T], number: usize) -> T {
    shards[number]
}

extern "C" fn called_from_c(number: usize) {
    panic!("callback {} has failed", number)
}

fn main() {
    let how = std::env::args().last().unwrap();
    if how == "port" {
        println!("{}", read_port(&how));
    }
    if how == "callback" {
        called_from_c(how.len());
    }
    if how == "plain" {
        panic!("plain words");
    }
    if how == "memory" {
        let room = Vec::<u8>::with_capacity(how.len() << 50);
        println!("{:?}", room.as_ptr());
    }
    if how == "abort" {
        std::process::abort();
    }
    println!("{}", pick_shard(&[1, 2], how.len()));
}

"""Real programs with faults at generated places. The variable FAULT says which one strikes.

Each function gets one fault, on a line of its own. All faults are in one build, so the compilers are told not to merge
the ends of different ones, which they could not do with a single fault either.
"""

import ast
import concurrent.futures
import os
import re
import shutil
from pathlib import Path

from product import CACHE, TOP, run

C_FAULTS = [
    'if (fault_wanted == {0}) {{ *fault_nowhere = {0}; __asm__ volatile("/* {0} */"); }}',
    "if (fault_wanted == {0}) __builtin_abort();",
    "assert(fault_wanted != {0});",
    'if (fault_wanted == {0}) {{ fault_wanted = {0} / fault_zero + 9999; __asm__ volatile("/* {0} */"); }}',
    'if (fault_wanted == {0}) {{ fault_wanted = fault_length(); __asm__ volatile("/* {0} */"); }}',
]
CXX_FAULTS = [*C_FAULTS, "if (fault_wanted == {0}) fault_wanted = std::vector<int>().at(fault_zero);"]
C_HEADER = """#include <assert.h>
#ifdef __cplusplus
#include <vector>
#endif
extern int fault_wanted, *volatile fault_nowhere;
extern volatile int fault_zero;
#define fault_length() __builtin_strlen((char *)fault_nowhere)
"""
C_SUPPORT = """#include <stdlib.h>
int fault_wanted, *volatile fault_nowhere;
volatile int fault_zero;
__attribute__((constructor(101))) static void choose(void) { fault_wanted = atoi(getenv("FAULT")); }
"""
GO_FAULTS = [
    "if faultWanted == {0} {{ *faultNowhere = {0} }}",
    'if faultWanted == {0} {{ panic("fault {0}") }}',
    "if faultWanted == {0} {{ faultWanted = faultNone[faultWanted] }}",
]
GO_SUPPORT = """package {}
import ("os"; "strconv")
var faultWanted, _ = strconv.Atoi(os.Getenv("FAULT"))
var faultNowhere *int
var faultNone []int
"""
RUST_FAULTS = [
    'if crate::fault() == {0} {{ panic!("fault {0}"); }}',
    "if crate::fault() == {0} {{ std::hint::black_box(None::<u8>).unwrap(); }}",
    "if crate::fault() == {0} {{ std::hint::black_box([1u8][crate::fault()]); }}",
]
RUST_SUPPORT = """
pub static FAULT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
pub fn fault() -> usize { FAULT.load(std::sync::atomic::Ordering::Relaxed) }
"""
PYTHON_FAULTS = [
    'if __import__("os").environ["FAULT"] == "{0}": __import__("os").abort()',
    'if __import__("os").environ["FAULT"] == "{0}": __import__("ctypes").string_at(0)',
]
UNMERGED = {"gcc": ["-fno-crossjumping", "-fno-tree-tail-merge"], "clang": ["-mllvm", "-enable-tail-merge=0"]}


def places_in_braces(opener, statement_end):
    """Gives a function that lists, for each function of a source, the lines before which a statement may stand."""

    def find(lines):
        for start, line in enumerate(lines):
            if not re.fullmatch(opener, line):
                continue
            indent = re.match(r"\s*", line)[0]
            end = next((at for at in range(start, len(lines)) if lines[at].startswith(indent + "}")), start)
            inner = indent + ("\t" if lines[start + 1].startswith("\t") else " " * (4 if "fn " in line else 2))
            ends = (at for at in range(start + 1, end - 1) if re.fullmatch(inner + statement_end, lines[at]))
            yield [(at + 1, inner) for at in (start, *ends) if not lines[at + 1].lstrip().startswith(("else", "#"))]

    return find


def places_in_python(lines):
    for node in ast.walk(ast.parse("\n".join(lines))):
        if isinstance(node, ast.FunctionDef):
            body = (part for part in node.body if part.lineno > node.lineno and not hasattr(part, "decorator_list"))
            yield [
                (part.lineno - 1, " " * part.col_offset)
                for part in body
                if lines[part.lineno - 1][: part.col_offset].isspace()
            ]


def plant(paths, find_places, faults, random):
    """Changes the files, and gives each fault's FILE:LINE by its number."""
    planted = {}
    for path in sorted(paths):
        lines = path.read_text().split("\n")
        chosen = sorted(random.choice(places) for places in find_places(lines) if places)
        for shift, (at, indent) in enumerate(chosen):
            number = len(planted) + 1
            lines.insert(at + shift, indent + random.choice(faults).format(number))
            planted[number] = f"{path.name}:{at + shift + 1}"
        path.write_text("\n".join(lines))
    return planted


def compile_all(folder, way, sources, options, libraries):
    """Builds the program "subject" in a folder of its own."""
    compiler, *level = way.split()
    target = folder / way.replace(" ", "")
    target.mkdir()
    (folder / "faults.h").write_text(C_HEADER)
    (folder / "faults.c").write_text(C_SUPPORT)
    common = [compiler, *level, *UNMERGED["clang" if "clang" in compiler else "gcc"], "-g", "-w", *options]
    objects = [target / f"{number}.o" for number in range(len(sources))]
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda a, b: run(*common, "-include", folder / "faults.h", "-c", a, "-o", b), sources, objects))
    run(*common, "-o", target / "subject", *objects, folder / "faults.c", *libraries)
    return target / "subject"


# Each subject gives its faults, and for each way of building it the command that sets it to work.


def corecatch(folder, random, ways=("gcc -O0", "gcc -O2", "clang -O2")):
    shutil.copytree(TOP / "src", folder / "src")
    parts = ("base", "config", "boundary", "process", "crash", "handler", "store", "answer", "daemon", "cli")
    sources = [path for part in parts for path in (folder / "src" / part).rglob("*.c")]
    sources = [path for path in sources if path.name != "main.c" or path.parent.name == "cli"]
    faults = plant(sources, places_in_braces(r"\{", r"(?!for )\S.*;"), C_FAULTS, random)
    run("tar", "-C", folder, "-xf", TOP / "tests/fixtures/store-1-marked.tar.zst")
    (folder / "conf").write_text(f"Directory={folder}/store\nMaxUse=1G\nMaxAge=9y\n[Rule a]\nMatchUnit=a\nBurst=2\n")
    options = ["-D_GNU_SOURCE", '-DPROGRAM_SUFFIX=""', f"-I{folder}/src", f"-I{TOP}/build/src"]
    libraries = run("pkg-config", "--libs", "jansson", "libzstd", "libsystemd", "libseccomp", "libacl").stdout.split()
    verbs = "top list 'info --all' report config metrics 'prune --dry-run' 'list --json --since yesterday'"
    script = f'for verb in {verbs}; do "$0" --config={folder}/conf $verb || exit; done'
    # On one processor it has one thread, and so the same stacks each time.
    command = ["taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c", script]
    return faults, [[*command, compile_all(folder, way, sources, options, libraries)] for way in ways]


def googletest(folder, random, ways=("g++ -O0", "g++ -O2", "clang++ -O2")):
    top = shutil.copytree("/usr/src/googletest/googletest", folder / "googletest")
    places = places_in_braces(r"(?!namespace|extern|constexpr)[A-Za-z].*\) (const )?\{", r"[^\s}].*;")
    faults = plant(top.glob("src/*.cc"), places, CXX_FAULTS, random)
    names = ["src/gtest-all.cc", "src/gtest_main.cc", "samples/sample1.cc", "samples/sample1_unittest.cc"]
    sources, options = [top / name for name in names], [f"-I{top}", f"-I{top}/include"]
    words = ["--gtest_catch_exceptions=0", "--gtest_shuffle", "--gtest_random_seed=1", "--gtest_filter=*-No.*"]
    words += [f"--gtest_output=xml:{folder}/results.xml"]
    return faults, [[compile_all(folder, way, sources, options, []), *words] for way in ways]


def goldmark(folder, random, ways=("-ldflags=", "-gcflags=./...=-N -l", "-ldflags=-s -w")):
    top = shutil.copytree("/usr/share/gocode/src/github.com/yuin/goldmark", folder / "goldmark")
    sources = [path for path in top.rglob("*.go") if not re.search(r"_test|/_|testutil|fuzz", str(path))]
    faults = plant(sources, places_in_braces(r"func .*(?<!interface )(?<!interface)\{", r"\}"), GO_FAULTS, random)
    for path in sources:
        package = re.search(r"^package (\w+)", path.read_text(), re.M)[1]
        path.with_name("fault.go").write_text(GO_SUPPORT.format(package))
    (top / "subject").mkdir()
    (top / "subject/main.go").write_text("""package main
import ("os"; "github.com/yuin/goldmark"; "github.com/yuin/goldmark/extension")
func main() { text, _ := os.ReadFile(os.Args[1])
 goldmark.New(goldmark.WithExtensions(extension.GFM)).Convert(text, os.Stdout) }
""")
    environment = os.environ | {"GOFLAGS": "", "CGO_ENABLED": "0", "GOCACHE": f"{folder}/cache"}
    environment.pop("GOROOT", None)
    programs = [folder / f"{number}/subject" for number in range(len(ways))]
    for way, program in zip(ways, programs, strict=True):
        run("go", "build", way, "-o", program, "./subject", cwd=top, env=environment)
    return faults, [[program, TOP / "README.md"] for program in programs]


def regex_syntax(folder, random, ways=("0", "2", "s")):
    top = shutil.copytree(min(Path("/usr/share/cargo/registry").glob("regex-syntax-*")), folder / "regex")
    places = places_in_braces(r"\s*(pub(\(\w+\))? )?fn .*\{", r"let .*;")
    faults = plant(top.glob("src/**/*.rs"), places, RUST_FAULTS, random)
    with open(top / "src/lib.rs", "a") as file:
        file.write(RUST_SUPPORT)
    (folder / "subject.rs").write_text("""fn main() {
    let fault = std::env::var("FAULT").unwrap().parse().unwrap();
    regex_syntax::FAULT.store(fault, std::sync::atomic::Ordering::Relaxed);
    for text in std::env::args().skip(1) {
        match regex_syntax::Parser::new().parse(&text) { Ok(tree) => println!("{}", tree), Err(e) => println!("{}", e) }
    }
}""")
    edition = re.search(r'edition = "(\d+)"', (top / "Cargo.toml").read_text())[1]
    for level in ways:
        common = ["rustc", "-g", "--cap-lints=allow", f"--edition={edition}", "-Cpanic=abort", f"-Copt-level={level}"]
        common += ["-Cllvm-args=-enable-tail-merge=0", f"--out-dir={folder}/{level}"]
        run(*common, "--crate-type=rlib", "--crate-name=regex_syntax", '--cfg=feature="std"', top / "src/lib.rs")
        run(*common, f"--extern=regex_syntax={folder}/{level}/libregex_syntax.rlib", folder / "subject.rs")
    patterns = [r"^(?P<y>[0-9]{4})-(a|b+?)*[^x-z&&[a-y]]\x41$", r"(?i-u:\w\b[[:alpha:]--c])\u{1F600}.", "(a{3,1}"]
    return faults, [[folder / level / "subject", *patterns] for level in ways]


def markdown_it(folder, random, ways=("/usr/bin/python3", CACHE / "python-3.13/bin/python")):
    for name in ("markdown_it", "mdurl"):
        shutil.copytree(f"/usr/lib/python3/dist-packages/{name}", folder / name)
    faults = plant(folder.rglob("*.py"), places_in_python, PYTHON_FAULTS, random)
    script = "import sys, markdown_it\nmarkdown_it.MarkdownIt('js-default').render(open(sys.argv[1]).read())\n"
    (folder / "subject.py").write_text(script)
    return faults, [[*str(way).split(), folder / "subject.py", TOP / "README.md"] for way in ways]

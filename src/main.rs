fn main() -> std::process::ExitCode {
    gridtide::main()
}

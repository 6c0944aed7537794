fn main() -> std::process::ExitCode {
    bough::cli::main()
}

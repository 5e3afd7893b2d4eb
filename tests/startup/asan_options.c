/* ASan's options in every program that is built with it. ASAN_OPTIONS can override them. */

/* Undefined behaviour raises SIGILL, and the report then has its stack. */
__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
    return "handle_sigill=1";
}

SKIP_ADVICE = "Replace what is damaged, or choose to import the rest"

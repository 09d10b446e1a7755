from benchmarks.jobs import main

main()

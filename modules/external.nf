include { isFromWrapper ; listStagedPaths } from './staging'
include { quoteForShell ; toQuotedJson ; wrapInList } from './utils'

// A command expects its files side by side in the working directory. A link would not do for those
// that makeStageable has separated, since a script finds its neighbours through its real path.
def buildUnwrapCommand(files) {
    def commands = listStagedPaths(wrapInList(files).findAll { path -> isFromWrapper(path) }).collect { path ->
        def target = quoteForShell('./' + path.tokenize('/')[-1])
        "cp -RL ${quoteForShell('./' + path)} .unwrapped; rm -rf ${target}; mv .unwrapped ${target}"
    }
    commands.join('; ')
}

// Runs a custom method's command, whose container needs no part of this package. INTEGRATE reads its outputs.
process EXTERNAL {
    tag "${meta.id}"
    label 'sized'
    container { requirements.container }
    ext requirements: { requirements }

    input:
    tuple val(meta), val(requirements), path('inputs'), path(files), val(command)
    val timeout_seconds

    output:
    tuple val(meta), path('{exit_status.txt,timing.json,log.txt,embedding.csv}'), emit: files

    script:
    """
    echo ${toQuotedJson(meta.subMap(['seed', 'n_clusters', 'parameters']))} > job.json
    export OMP_NUM_THREADS=${task.cpus} OPENBLAS_NUM_THREADS=${task.cpus} MKL_NUM_THREADS=${task.cpus}
    echo ${command.bytes.encodeBase64()} | base64 -d > .method.sh
    ${buildUnwrapCommand(files)}
    status=0
    TIMEFORMAT='{"seconds": %R, "user": %U, "system": %S}'
    run_method() {
        # With job control, the command gets its own process group, which ends when this script does.
        set -m
        timeout -k 5 ${timeout_seconds} bash .method.sh < /dev/null &
        process_group=\$!
        set +m
        trap 'kill -KILL -- -\$process_group 2> /dev/null || true' EXIT
        wait \$process_group
    }
    # JSON needs a decimal point, so the locale changes after the command ends and before `time` prints.
    { time { run_method || status=\$?; LC_ALL=C; } > log.txt 2>&1; } 2> timing.json
    # After the timeout, SIGKILL came from `timeout`, because the command ignored SIGTERM.
    [ \$status != 137 ] || [ \$SECONDS -le ${timeout_seconds.toLong() + 1} ] || status=124
    # Otherwise it most likely means that memory ran out, and Nextflow then retries with more.
    [ \$status != 137 ] || exit 137
    echo \$status > exit_status.txt
    """

    stub:
    """
    touch exit_status.txt timing.json log.txt embedding.csv
    """
}

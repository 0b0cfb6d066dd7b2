include { getEnvironmentFile ; getImageName } from './images'
include { buildStageCommand } from './utils'

// Runs one method on one draw, or on several if its runs are short.
process INTEGRATE {
    tag "${meta.runs[0].id}${meta.runs.size() > 1 ? '+' + (meta.runs.size() - 1) : ''}"
    label 'sized'
    label 'method'
    conda { getEnvironmentFile(requirements.environment) }
    container { requirements.container ?: getImageName(requirements.name, requirements.environment, task.ext.platform) }
    ext requirements: { requirements }

    input:
    tuple val(meta), val(requirements), path(inputs, stageAs: 'inputs/*'), path(files, stageAs: 'staged/*'), val(code_digest)
    val timeout_seconds

    output:
    path '*.run.json', emit: records
    tuple val(meta), path('*.h5ad'), optional: true, emit: results

    script:
    buildStageCommand('integrate', meta + [timeout_seconds: timeout_seconds, is_last_attempt: task.attempt > 2], task.cpus)

    stub:
    """
    for id in ${meta.runs.collect { run -> run.id }.join(' ')}; do touch \$id.run.json \$id.result.h5ad; done
    """
}

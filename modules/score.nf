include { getEnvironmentFile ; getImageName } from './images'
include { buildArgumentsFileCommand ; buildStageCommand } from './utils'

process SCORE {
    tag "${meta.id}"
    label 'sized'
    conda { getEnvironmentFile(requirements.environment) }
    container { getImageName(requirements.name, requirements.environment, task.ext.platform) }
    ext requirements: { requirements }

    input:
    tuple val(meta), val(requirements), path(files), val(code_digest)

    output:
    path '*.{scores,portrait}.json', emit: records
    path '{links,markers}/*', optional: true, emit: tables

    script:
    buildStageCommand('score', meta + [is_last_attempt: task.attempt > 2], task.cpus)

    stub:
    """
    ${buildArgumentsFileCommand(meta)}
    touch ${meta.id}.scores.json
    """
}

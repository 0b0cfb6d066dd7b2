include { getEnvironmentFile ; getImageName } from './images'
include { buildStageCommand } from './utils'

process SUMMARIZE_EMBEDDING {
    tag "${meta.id}"
    label 'small'
    conda { getEnvironmentFile('core') }
    container { getImageName('core', 'core', task.ext.platform) }

    input:
    tuple val(meta), path(files)
    val code_digest

    output:
    path '*.portrait.json', emit: summary

    script:
    buildStageCommand('summarize_embedding', meta, task.cpus)

    stub:
    """
    touch ${meta.id}.portrait.json
    """
}

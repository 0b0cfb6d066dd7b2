include { getEnvironmentFile ; getImageName } from './images'
include { buildStageCommand } from './utils'

process LINKS {
    tag "${meta.id}"
    label 'sized'
    conda { getEnvironmentFile('core') }
    container { getImageName('core', 'core', task.ext.platform) }
    ext requirements: { requirements }

    input:
    tuple val(meta), val(requirements), path('source')
    val code_digest

    output:
    tuple val(meta), path('*.links.*.gz'), emit: links

    script:
    buildStageCommand('links', meta, task.cpus)

    stub:
    """
    touch ${meta.id}.links.tsv.gz ${meta.id}.links.bedpe.gz
    """
}

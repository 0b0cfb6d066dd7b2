include { getEnvironmentFile ; getImageName } from './images'
include { buildStageCommand } from './utils'

process EXPORT_EMBEDDINGS {
    tag "${group}"
    label 'small'
    conda { getEnvironmentFile('core') }
    container { getImageName('core', 'core', task.ext.platform) }

    input:
    tuple val(group), val(runs), path(files)
    val code_digest

    output:
    path '*.embedding.csv.gz', emit: tables

    script:
    buildStageCommand('export_embeddings', [runs: runs], task.cpus)

    stub:
    """
    for id in ${runs.keySet().join(' ')}; do : > \$id.embedding.csv.gz; done
    """
}

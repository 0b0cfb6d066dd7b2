include { getEnvironmentFile ; getImageName } from './images'
include { buildStageCommand } from './utils'

process REPORT {
    label 'medium'
    conda { getEnvironmentFile('core') }
    container { getImageName('core', 'core', task.ext.platform) }

    input:
    path files, stageAs: 'staged/*'
    val options
    val code_digest

    output:
    path '{*.html,*.csv,*.json,*.txt,figures,links,markers,cell_embeddings,integrated}', type: 'any', emit: results
    path 'pipeline_info/*', emit: versions
    path 'all_methods_failed', optional: true, emit: failure_marker

    script:
    buildStageCommand('report', options, task.cpus)

    stub:
    """
    mkdir pipeline_info
    touch report.html leaderboard.csv recommendations.json summary.txt pipeline_info/software_versions.yml
    echo '{"format": 1, "workflow": {"nextflow": "stub"}, "integrations": []}' > run_info.json
    """
}
